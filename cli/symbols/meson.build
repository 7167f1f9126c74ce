command_sources += files(
  'binary.c',
  'demangle.c',
  'symbols.c',
  'user_code.c',
)
