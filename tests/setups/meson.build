# meson test --setup valgrind --suite unit, in an ordinary build.
# meson test --suite unit with -Db_sanitize=address,undefined, --suite threads with =thread.

add_test_setup('native', is_default: not sanitized, exclude_suites: 'planted')
add_test_setup('valgrind', exe_wrapper: find_program('under-valgrind'), timeout_multiplier: 5,
               exclude_suites: 'planted')
# Criterion notices a worker's finding only if the worker dies of it. Tests ask for impossible
# sizes, and expect NULL.
add_test_setup('sanitizers', is_default: sanitized, timeout_multiplier: 3,
               exclude_suites: 'planted',
               env: {'ASAN_OPTIONS': 'abort_on_error=1:allocator_may_return_null=1',
                     'UBSAN_OPTIONS': 'halt_on_error=1:abort_on_error=1:print_stacktrace=1',
                     'TSAN_OPTIONS': 'halt_on_error=1:allocator_may_return_null=1'})

planted = executable('planted', 'planted.c', dependencies: criterion)
foreach fault : ['nothing', 'overrun', 'leak', 'overflow']
  test('planted-' + fault, planted, args: ['--filter', 'planted/' + fault], suite: 'planted')
endforeach
foreach fault : meson.is_cross_build() ? [] : ['assertion_in_fini', 'exit_in_fini']
  test('an-' + fault + '-fails', planted, args: ['--filter', 'planted/' + fault], should_fail: true,
       suite: 'setups')
endforeach
test('planted-race', executable('planted_race', 'planted_race.c', dependencies: threads),
     suite: 'planted')
