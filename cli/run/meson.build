command_sources += files(
  'child.c',
  'environment.c',
  'folder.c',
  'launcher.c',
  'unaudited.c',
  'watch.c',
)
