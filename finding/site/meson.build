core_sources += files(
  'elf_file.c',
  'fingerprint.c',
  'intern.c',
  'loader.c',
  'module.c',
  'site.c',
  'stack.c',
  'unwind.c',
  'unwind_rule.c',
)
