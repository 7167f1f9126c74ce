if not have_mpit
  subdir_done()
endif

unit_tests += {'tool_interface': {'sources': files('arguments_test.c', 'class_test.c',
                                                   'lifetime_test.c', 'own_test.c',
                                                   'registry_test.c', 'session_test.c')}}

mpit_race = executable('mpit_race', 'race.c', include_directories: internal_include,
                       dependencies: [haft_dep, threads])
foreach trace : ['0', '1']
  test('two_tools_and_a_runtime_share_the_interface_with_trace_' + trace, mpit_race,
       env: {'HAFT_TRACE': trace}, suite: 'threads', timeout: 300)
endforeach

if get_option('b_sanitize') == 'none'
  cycles = executable('mpit_cycles', 'cycles.c', include_directories: internal_include,
                      dependencies: haft_dep)
  foreach trace : ['0', '1']
    test('a_thousand_cycles_leave_nothing_and_do_not_grow_with_trace_' + trace, cycles,
         args: ['1000', '--measure'], env: {'HAFT_TRACE': trace}, suite: 'mpit', timeout: 120)
  endforeach
  valgrind_program = find_program('valgrind', required: false)
  if valgrind_program.found()
    test('memcheck_finds_nothing_in_use_after_a_thousand_cycles', valgrind_program,
         args: ['-q', '--leak-check=full', '--show-leak-kinds=all', '--errors-for-leak-kinds=all',
                '--error-exitcode=9', cycles, '1000'],
         suite: 'mpit', timeout: 300)
  endif
endif

if mpi_t_mpich.found()
  test('mpi_t_follows_the_standard',
       executable('mpi_t_test', 'mpi_t_test.c', include_directories: internal_include,
                  dependencies: haft_mpit_dep),
       suite: 'mpit', timeout: 120)
  test('mpi_t_functions_are_weak_aliases', find_program('exports_test'),
       args: [libhaft.get_shared_lib(), libhaft_mpit], suite: 'mpit')
endif

other_mpi = dependency('ompi-c', include_type: 'system', required: false)
if other_mpi.found() and cc.has_function('MPI_Init', prefix: '#include <mpi.h>',
                                         dependencies: other_mpi)
  test('mpi_t_source_works_with_another_mpi_h',
       executable('mpi_t_openmpi_test', 'mpi_t_test.c', mpi_t_source,
                  include_directories: internal_include, dependencies: [haft_dep, other_mpi]),
       suite: 'mpit', timeout: 120)
endif
