# Regions need no MPI, and are tested without one.
region_sources = files('checksum.c', 'index.c', 'overlap.c', 'region.c')
region_dep = declare_dependency()
if host_machine.cpu_family() == 'x86_64'
  region_dep = declare_dependency(link_with: static_library('checksum-avx2', 'checksum_avx2.c',
    c_args: ['-mavx2', '-O3'],
    include_directories: internal_include,
    gnu_symbol_visibility: 'hidden'))
endif

full_audit_sources += region_sources + files(
  'accesses.c',
  'arguments.c',
  'blocks.c',
  'datatype.c',
  'devices.c',
  'findings.c',
  'frees.c',
  'owners.c',
  'pending.c',
  'requests.c',
  'stack.c',
  'starts.c',
  'wrap.c',
)
