heap_sources += files('declared.c', 'kokkos.c', 'pool.c', 'python_objects.c')
