# Registered with the unit tests. The MPI jobs in cases/ are registered with the auditor's.
if have_auditor
  unit_tests += {'regions': {'sources': files('test_regions.c') + region_sources,
                             'dependencies': region_dep}}
endif
if have_auditor and host_machine.cpu_family() == 'x86_64'
  fault_folder = '../../../../audit/fault'
  unit_tests += {'instructions': {'sources': files('test_instructions.c', fault_folder / 'x86.c',
                                                   fault_folder / 'instruction.c',
                                                   fault_folder / 'unused.c',
                                                   fault_folder / 'interrupted.c')}}
endif
