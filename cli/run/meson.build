command_sources += files(
  'child.c',
  'environment.c',
  'launcher.c',
  'watch.c',
)
