# Real MPI jobs on this machine's loopback. Each folder adds its scripts to this dictionary:
# name: {'script': file, 'args': those after the command and the MPI, 'mpis': names from mpis.py}.
# A test is skipped where its MPI is not installed.
debian_mpis = ['mpich', 'openmpi']
tested_mpis = debian_mpis + ['mpich5', 'openmpi5']
case_runner = files('case.py')
audit_tests = {}

# A library built with a sanitizer cannot be preloaded into a program built without.
if sanitized or not have_command or not is_variable('audit_library')
  subdir_done()
endif
subdir('glibc')
subdir('fault')
subdir('gpu')
subdir('heap')
subdir('mpi')
subdir('pools')
subdir('python')

foreach name, each : audit_tests
  foreach mpi : each.get('mpis', tested_mpis)
    test(mpi + ' ' + name, find_program('python3'),
         args: ['-B', each['script'], haft_command, mpi, each.get('args', [])],
         env: {'PYTHONPATH': meson.current_source_dir()}, suite: 'audit', timeout: 900,
         depends: [audit_library, audit_heap_library, memcheck_library])
  endforeach
endforeach
