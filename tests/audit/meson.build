# Real MPI jobs on this machine's loopback, with Debian's names for each MPI's compilers.
# A library built with a sanitizer cannot be preloaded into a program built without.
audit_cases = {
  'c': ['counts_the_leaks_reported_from_the_field', 'ignores_what_mpi_ignores',
        'keeps_count_among_threads', 'leaves_a_forked_child_alone', 'leaves_a_solver_alone',
        'names_a_leak_of_every_kind', 'names_a_window_on_which_finalize_aborts',
        'names_faults_in_callbacks', 'names_overruns_of_every_size',
        'refuses_a_handle_throughout_its_window', 'refuses_freed_handles_of_every_kind',
        'runs_callbacks_as_mpi_would'],
  'mpich': ['audits_mpi_4_objects', 'keeps_mpich_from_its_faulty_datatype_slots',
            'leaves_every_context_id_to_the_program', 'names_a_leaked_session',
            'names_no_leak_where_idup_fails'],
  'openmpi': ['audits_a_spawned_job', 'leaves_romio_alone'],
}
audit_python = find_program('python3', required: false)
debian_python = find_program('/usr/bin/python3', required: false)

foreach mpi : audit_mpis
  if get_option('b_sanitize') != 'none' or not have_command or not audit_python.found() \
     or not find_program('mpicc.' + mpi, required: false).found()
    continue
  endif

  runs = {}
  foreach name : audit_cases['c'] + audit_cases[mpi]
    runs += {name: files('cases' / name + '.c')}
  endforeach
  if find_program('g++', required: false).found()
    runs += {'audits_cpp': files('cases/audits_cpp.cpp')}
  endif
  if find_program('gfortran', required: false).found()
    foreach binding : ['mpif_h', 'use_mpi', 'mpi_f08']
      runs += {'audits_fortran_' + binding: [files('cases/audits_fortran.f90'),
                                             '-D' + binding.to_upper()]}
    endforeach
  endif
  # Debian builds mpi4py for Open MPI.
  if mpi == 'openmpi' and debian_python.found() \
     and run_command(debian_python, '-c', 'import mpi4py', check: false).returncode() == 0
    runs += {'audits_python': files('cases/audits_python.py')}
  endif

  scripts = {'has_a_row_for_every_function': [files('coverage.py'), mpi,
                                              files('../../audit/mpi/calls.def')]}
  foreach name, arguments : runs
    scripts += {name: [files('case.py'), haft_command, mpi, arguments]}
  endforeach
  foreach name : ['Endings', 'Libraries', 'Programs']
    scripts += {name.to_lower(): [files('jobs.py'), haft_command, mpi, name]}
  endforeach
  foreach name, arguments : scripts
    test(mpi + ' ' + name, audit_python, args: ['-B', arguments], suite: 'audit', timeout: 600,
         depends: [audit_library, audit_layers, memcheck_library])
  endforeach
endforeach
