core_sources += files('classes.c', 'fast.c', 'guard_pages.c', 'heap.c', 'inspect.c', 'large.c',
                      'large_map.c', 'large_quarantine.c', 'mapping.c', 'poison.c', 'regions.c',
                      'slab.c', 'small.c', 'traced.c', 'work_array_sites.c', 'work_arrays.c')
