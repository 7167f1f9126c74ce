audit_tests += {'cases': {'script': case_runner, 'args': meson.current_source_dir() / 'cases'}}
foreach name : ['Endings', 'Libraries', 'Programs']
  audit_tests += {name.to_lower(): {'script': files('jobs.py'), 'args': name, 'mpis': debian_mpis}}
endforeach

foreach mpi : debian_mpis
  test(mpi + ' has_a_row_for_every_function', find_program('python3'), suite: 'audit',
       args: ['-B', files('coverage.py'), mpi, files('../../../audit/mpi/calls.def')])
endforeach

audit_tests += {'buffers': {'script': case_runner,
                            'args': meson.current_source_dir() / 'buffers/cases'}}
