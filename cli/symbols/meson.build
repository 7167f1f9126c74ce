command_sources += files(
  'binary.c',
  'debug_information.c',
  'demangle.c',
  'symbol_table.c',
  'symbols.c',
  'user_code.c',
)
