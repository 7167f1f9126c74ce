command_sources += files(
  'child.c',
  'environment.c',
  'folder.c',
  'launcher.c',
  'monitor.c',
  'unaudited.c',
  'watch.c',
)
