core_sources += files('annotate.c')
