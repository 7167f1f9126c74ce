command_sources += files(
  'baseline.c',
  'pattern_index.c',
  'report.c',
  'suppress.c',
)
