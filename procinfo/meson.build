core_sources += files('env.c', 'proctable.c', 'token.c')
