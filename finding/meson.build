subdir('site')
subdir('record')
core_sources += files(
  'leak_roots.c',
  'leaks.c',
  'mark.c',
  'report.c',
  'text.c',
)
