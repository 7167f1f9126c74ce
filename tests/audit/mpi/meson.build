audit_tests += {'cases': {'script': case_runner, 'args': meson.current_source_dir() / 'cases'}}
foreach name : ['Endings', 'Libraries', 'Programs', 'Watchpoints']
  audit_tests += {name.to_lower(): {'script': files('jobs.py'), 'args': name, 'mpis': debian_mpis}}
endforeach

audit_tests += {'buffers': {'script': case_runner,
                            'args': meson.current_source_dir() / 'buffers/cases'}}
audit_tests += {'ways in': {'script': files('ways_in.py'), 'mpis': debian_mpis},
                'tables': {'script': files('coverage.py'), 'mpis': tested_mpis + ['mpich5-abi']}}
