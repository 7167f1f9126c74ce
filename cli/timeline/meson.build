command_sources += files(
  'growth.c',
  'heap.c',
  'load_logs.c',
  'log_reader.c',
  'replay.c',
  'series.c',
  'usage.c',
)
