command_sources += files(
  'growth.c',
  'log_merge.c',
  'log_reader.c',
  'replay.c',
  'series.c',
  'timeline.c',
)
