audit_tests += {'heap cases': {'script': case_runner, 'args': meson.current_source_dir() / 'cases'}}

test('heap processes', find_program('python3'), suite: 'audit', timeout: 600,
     args: ['-B', files('processes.py'), haft_command],
     env: {'PYTHONPATH': meson.current_source_dir() / '..'}, depends: audit_heap_library)
