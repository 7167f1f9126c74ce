# Registered with the unit tests. The MPI jobs in cases/ are registered with the auditor's.
if have_auditor
  unit_tests += {'regions': {'sources': files('test_regions.c') + region_sources,
                             'dependencies': region_dep}}
endif
