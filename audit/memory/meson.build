heap_sources += files(
  'context.c',
  'kernel.c',
  'own.c',
  'proc.c',
  'reach.c',
  'resident.c',
  'roots.c',
  'sampling.c',
  'search.c',
  'space.c',
  'stop.c',
)
