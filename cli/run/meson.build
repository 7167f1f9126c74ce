command_sources += files(
  'child.c',
  'environment.c',
  'folder.c',
  'host_meter.c',
  'monitor.c',
  'watcher.c',
  'neighbours.c',
)
command_sources += notice_sources
