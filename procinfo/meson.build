core_sources += files('env.c', 'proctable.c', 'roster.c', 'string_pool.c')
