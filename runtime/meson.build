core_sources += files('audit.c', 'runtime.c')
