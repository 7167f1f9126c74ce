command_sources += files(
  'binary.c',
  'debug_information.c',
  'demangle.c',
  'symbols.c',
  'user_code.c',
)
