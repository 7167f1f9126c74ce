unit_tests += {
  'heap': {'sources': files('test_heap.c'), 'dependencies': [test_support, haft_jemalloc_dep],
           'also_traced': true},
  'heap-tracing': {'sources': files('test_memory.c', 'test_misuse.c', 'test_traced.c', 'test_regions.c'),
                   'dependencies': test_support},
}

# A second executable, since the backend is chosen by what a program links.
test('heap-on-libc',
     executable('heap-on-libc', 'test_heap.c', dependencies: [haft_internal_dep, criterion, test_support]),
     suite: 'trmem', timeout: 120)
