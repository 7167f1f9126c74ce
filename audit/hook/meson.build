audit_sources += files('elf.c', 'hook.c')
heap_sources += files('symbol_file.c')
