command_sources += files(
  'callers.c',
  'crash.c',
  'devices.c',
  'growth.c',
  'heap.c',
  'log_reader.c',
  'resident.c',
  'series.c',
  'timeline.c',
  'trend.c',
  'usage.c',
)
