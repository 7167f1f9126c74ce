command_sources += files(
  'condense.c',
  'host_file.c',
  'live.c',
  'load.c',
  'read_findings.c',
  'read_memcheck.c',
  'read_resident.c',
  'read_sites.c',
  'read_totals.c',
  'read_vitals.c',
  'run_record.c',
  'runs.c',
)
