command_sources += files(
  'child.c',
  'environment.c',
  'folder.c',
  'launcher.c',
  'monitor.c',
  'signals.c',
  'watch.c',
)
command_sources += notice_sources
