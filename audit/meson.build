# The gate that haft run preloads, and one layer behind it for each MPI. See gate.h.
audit_sources = files('modules.c', 'python.c')
subdir('mpi')

audit_folder = get_option('libdir') / 'haft'
audit_mpis = []
audit_layers = []
audit_library = []

# Callers are told apart by return address, which a tail call would replace.
audit_arguments = ['-fno-optimize-sibling-calls', '-fno-plt']

foreach name, package : {'mpich': 'mpich', 'openmpi': 'ompi-c'}
  feature = get_option('audit_' + name).require(
    cc.sizeof('void *') == 8, error_message: 'the auditor needs a 64-bit system')
  mpi = dependency(package, required: feature, include_type: 'system')
  if mpi.found() and cc.has_header('uthash.h', required: feature)
    audit_mpis += name
    audit_layers += shared_module('haft-audit-' + name, audit_sources,
      c_args: audit_arguments,
      # A copy of the library that exports nothing never meets the program's own.
      link_args: [stay_loaded, '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
      link_depends: 'exports.map',
      dependencies: [haft_internal_dep, mpi.partial_dependency(compile_args: true, includes: true)],
      gnu_symbol_visibility: 'hidden',
      install: true, install_dir: audit_folder)
  endif
endforeach

if audit_mpis.length() > 0
  audit_library = shared_module('haft-audit', 'gate.c', 'gate_symbols.c',
    c_args: audit_arguments,
    include_directories: internal_include,
    dependencies: [threads, dl],
    gnu_symbol_visibility: 'hidden',
    install: true, install_dir: audit_folder)
endif

foreach name : audit_mpis + (audit_mpis.length() > 0 ? ['audit'] : [])
  install_data('../valgrind' / name + '.supp', install_dir: get_option('datadir') / 'haft')
endforeach
