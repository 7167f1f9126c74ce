command_sources += files(
  'binary.c',
  'demangle.c',
  'symbols.c',
)
