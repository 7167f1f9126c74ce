test('devices', find_program('python3'), suite: 'audit', timeout: 600,
     args: ['-B', files('devices.py'), haft_command],
     env: {'PYTHONPATH': meson.current_source_dir() / '..'}, depends: audit_heap_library)

audit_tests += {'device buffers': {'script': files('buffers.py'), 'mpis': debian_mpis}}
