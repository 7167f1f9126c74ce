unit_tests += {
  'options': {'sources': files('test_options.c', 'test_threads.c'), 'dependencies': test_support},
  'faults': {'sources': files('test_faults.c'), 'dependencies': test_support, 'also_traced': true},
}

foreach order, flags : {'before': [], 'after': ['-DINCLUDE_HAFT_FIRST']}
  test('own-malloc-' + order,
       executable('own-malloc-' + order, 'third_party.c', dependencies: haft_dep,
                  c_args: ['-fno-builtin', flags]),
       suite: 'base')
endforeach

# gcov's runtime calls some.
if not get_option('b_coverage')
  test('cancellation-points', find_program('cancellation-points'), suite: 'base',
       args: [libhaft.get_shared_lib(), have_auditor ? [audit_library, audit_heap_library] : []])
endif

# Python cannot load a sanitized library.
if get_option('b_sanitize') == 'none'
  test('options-page', find_program('../../scripts/options-page'), suite: 'base',
       args: [libhaft.get_shared_lib(), files('../../docs/options.md')])
endif
