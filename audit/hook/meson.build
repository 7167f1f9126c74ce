audit_sources += files('elf.c', 'hook.c')
