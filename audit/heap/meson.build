heap_sources = files(
  'blame.c',
  'blocks.c',
  'exports.c',
  'leak_check.c',
  'lifecycle.c',
  'mappings.c',
  'next.c',
  'rivals.c',
  'roots.c',
  'sampling.c',
  'stop.c',
  'touched.c',
)
