command_sources += files(
  'input.c',
  'memory.c',
  'text.c',
  'units.c',
)
