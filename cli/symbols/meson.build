command_sources += files(
  'binary.c',
  'demangle.c',
  'rust.c',
  'symbols.c',
  'user_code.c',
)
