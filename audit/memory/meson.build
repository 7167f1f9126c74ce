audit_sources += files('proc.c')
heap_sources += files(
  'context.c',
  'kernel.c',
  'own.c',
  'reach.c',
  'resident.c',
  'roots.c',
  'sampling.c',
  'search.c',
  'space.c',
  'stop.c',
)
