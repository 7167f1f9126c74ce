core_sources += files('alloc.c', 'audit.c', 'batch.c', 'cache.c', 'carryover.c', 'claims.c',
                      'checked.c', 'costly.c', 'diagnose.c', 'exchange.c',
                      'free.c', 'layout.c', 'page.c', 'pool.c', 'reference.c',
                      'tables.c', 'totals.c', 'fast.c')
