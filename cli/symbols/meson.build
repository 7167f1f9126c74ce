command_sources += files(
  'binary.c',
  'debug_information.c',
  'demangle.c',
  'source.c',
  'symbols.c',
  'user_code.c',
)
