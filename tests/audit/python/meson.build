python_probe = shared_module('python-probe', 'probe.c',
                             files('../../../audit/python.c', '../../../audit/hook/elf.c'),
                             dependencies: haft_internal_dep)
test('reads_the_stack_of_each_python', find_program('python3'), suite: 'audit', timeout: 300,
     args: ['-B', files('test_versions.py'), python_probe])
audit_tests += {'python report': {'script': files('test_report.py'), 'mpis': ['openmpi', 'mpich5']}}
