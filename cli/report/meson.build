command_sources += files(
  'baseline.c',
  'report.c',
  'suppress.c',
)
