command_sources += files(
  'binary.c',
  'demangle.c',
  'source.c',
  'symbol_table.c',
  'symbols.c',
  'user_code.c',
)
