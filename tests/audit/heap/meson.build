audit_tests += {'heap cases': {'script': case_runner, 'args': meson.current_source_dir() / 'cases'}}

test('heap processes', find_program('python3'), suite: 'audit', timeout: 600,
     args: ['-B', files('processes.py'), haft_command],
     # Meson's MALLOC_PERTURB_ would have glibc touch every block.
     env: {'PYTHONPATH': meson.current_source_dir() / '..', 'MALLOC_PERTURB_': '0'},
     depends: audit_heap_library)

test('heap owners', find_program('python3'), suite: 'audit', timeout: 600,
     args: ['-B', files('owners.py'), haft_command],
     env: {'PYTHONPATH': meson.current_source_dir() / '..'}, depends: audit_heap_library)

test('heap operators', find_program('python3'), suite: 'audit', timeout: 600,
     args: ['-B', files('operators.py'), haft_command],
     env: {'PYTHONPATH': meson.current_source_dir() / '..'}, depends: audit_heap_library)

test('heap growth', find_program('python3'), suite: 'audit', timeout: 600,
     args: ['-B', files('growth.py'), haft_command],
     env: {'PYTHONPATH': meson.current_source_dir() / '..', 'MALLOC_PERTURB_': '0'},
     depends: audit_heap_library)

test('heap accesses', find_program('python3'), suite: 'audit', timeout: 600,
     args: ['-B', files('accesses.py'), haft_command],
     env: {'PYTHONPATH': meson.current_source_dir() / '..', 'MALLOC_PERTURB_': '0'},
     depends: audit_heap_library)

test('heap resident', find_program('python3'), suite: 'audit', timeout: 600,
     args: ['-B', files('resident.py'), haft_command],
     env: {'PYTHONPATH': meson.current_source_dir() / '..', 'MALLOC_PERTURB_': '0'},
     depends: audit_heap_library)
