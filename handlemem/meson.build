core_sources += files('alloc.c', 'attach.c', 'audit.c', 'batch.c', 'cache.c', 'carryover.c',
                      'checked.c', 'costly.c', 'diagnose.c', 'exchange.c', 'fast.c', 'free.c',
                      'lane.c', 'layout.c', 'page.c', 'pool.c', 'reference.c', 'tables.c')
