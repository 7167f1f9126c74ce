unit_tests += {
  'process_info': {'sources': files('env_test.c', 'failure_test.c', 'proctable_test.c')}}

test('procinfo_is_shared_by_threads',
     executable('procinfo_race', 'race.c', include_directories: internal_include,
                dependencies: [haft_dep, threads]),
     suite: 'threads', timeout: 120)

# A subproject builds no examples.
if meson.is_subproject()
  subdir_done()
endif

launcher_test = find_program('launcher_test')
test('launcher_gives_ranks_their_environments', launcher_test, args: launcher, suite: 'procinfo')

# A sanitizer multiplies memory, and its leak check cannot run under a debugger.
if get_option('b_sanitize') == 'none'
  test('a_million_ranks_fit_in_40_MB',
       executable('million', 'million.c', include_directories: internal_include,
                  dependencies: haft_dep),
       suite: 'procinfo', timeout: 120)

  gdb = find_program('gdb', required: false)
  if gdb.found()
    test('gdb_reads_the_launchers_table', launcher_test, args: [launcher, gdb.full_path()],
         suite: 'procinfo', timeout: 120)
    optimised = ['-O3', '-flto', '-g']
    test('gdb_reads_the_table_after_link_time_optimisation', launcher_test,
         args: [executable('launcher_lto', launcher_source, mpir_source, c_args: optimised,
                           link_args: optimised, dependencies: haft_dep),
                gdb.full_path()],
         suite: 'procinfo', timeout: 120)
  endif
endif
