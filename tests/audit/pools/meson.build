test('pools', find_program('python3'), suite: 'audit', timeout: 600,
     args: ['-B', files('pools.py'), haft_command],
     env: {'PYTHONPATH': [meson.current_source_dir() / '..', meson.current_source_dir() / '../heap'],
           'MALLOC_PERTURB_': '0'},
     depends: audit_heap_library)
