# The adapter needs none of MPICH to build. mpich/run copies it beside the libmpich that links it.
have_mpich_adapter = cc.has_header('uthash.h', required: get_option('mpich_adapter'))
if not have_mpich_adapter
  subdir_done()
endif

mpich_adapter_sources = files('heap.c', 'pools.c')

shared_library('haft-mpich', mpich_adapter_sources, '../base/parse.c',
  include_directories: internal_include,
  link_args: stay_loaded,
  dependencies: [haft_dep, threads],
  gnu_symbol_visibility: 'hidden')
