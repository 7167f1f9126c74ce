command_sources += files(
  'growth.c',
  'heap.c',
  'log_reader.c',
  'series.c',
  'timeline.c',
  'usage.c',
)
