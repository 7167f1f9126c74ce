test('crashes', find_program('python3'), suite: 'audit', timeout: 600,
     args: ['-B', files('crashes.py'), haft_command, 'mpich', 'Processes'],
     env: {'PYTHONPATH': meson.current_source_dir() / '..', 'MALLOC_PERTURB_': '0'},
     depends: [audit_library, audit_heap_library])
audit_tests += {'crashes': {'script': files('crashes.py'), 'args': 'Jobs'}}
