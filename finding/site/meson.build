core_sources += files(
  'intern.c',
  'module.c',
  'name.c',
  'site.c',
  'stack.c',
)
