command_sources += files(
  'child.c',
  'environment.c',
  'folder.c',
  'monitor.c',
  'watcher.c',
)
command_sources += notice_sources
