command_sources += files(
  'load.c',
  'read_findings.c',
  'read_memcheck.c',
  'run_record.c',
  'runs.c',
)
