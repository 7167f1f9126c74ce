core_sources += files('env.c', 'proctable.c', 'string_pool.c', 'token.c')
