core_sources += files('callbacks.c')
