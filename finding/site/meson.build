core_sources += files(
  'fingerprint.c',
  'intern.c',
  'loader.c',
  'module.c',
  'site.c',
  'stack.c',
  'unwind.c',
  'unwind_rule.c',
)
