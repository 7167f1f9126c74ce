unit_tests += {
  'init-and-model': {'sources': files('test_runtime.c', 'test_model.c', 'test_scopes.c'),
                     'dependencies': test_support, 'also_traced': true},
}

# These two fork for each try, so they are plain programs.
test('first-call', executable('first_call', 'first_call.c', dependencies: haft_internal_dep),
     suite: 'unit', timeout: 120)

wrapped = []
foreach name : ['malloc', 'calloc', 'realloc', 'posix_memalign', 'free', 'mmap64', 'munmap',
                'mprotect']
  wrapped += '-Wl,--wrap=' + name
endforeach
test('failure-sweep',
     executable('sweep', 'sweep.c', dependencies: haft_internal_dep, link_args: wrapped),
     suite: 'unit', timeout: 240)
