heap_sources += files(
  'blame.c',
  'blocks.c',
  'ending.c',
  'exports.c',
  'fortran.c',
  'further.c',
  'mappings.c',
  'next.c',
  'operators.c',
  'segments.c',
  'start.c',
  'take_over.c',
)
