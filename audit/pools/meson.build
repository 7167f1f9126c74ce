heap_sources += files('declared.c', 'kokkos.c', 'pool.c', 'python_free_lists.c', 'python_objects.c')
