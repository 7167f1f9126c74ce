command_sources += files(
  'input.c',
  'json.c',
  'memory.c',
  'text.c',
)
