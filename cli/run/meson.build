command_sources += files(
  'child.c',
  'describe.c',
  'environment.c',
  'folder.c',
  'monitor.c',
  'signals.c',
  'watch.c',
)
command_sources += notice_sources
