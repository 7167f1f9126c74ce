# What an installation needs besides the code, and the account of what was left out.
cmake_values = {
  'version': meson.project_version(),
  'stay_loaded': stay_loaded,
  'keep_jemalloc': jemalloc.found() ? keep_jemalloc : '',
  'includedir': run_command('realpath', '--canonicalize-missing', '--no-symlinks', '--relative-to',
                            get_option('prefix') / get_option('libdir'),
                            get_option('prefix') / get_option('includedir'),
                            check: true).stdout().strip(),
}
foreach name : ['haft-config.cmake', 'haft-config-version.cmake']
  configure_file(input: name + '.in', output: name, configuration: cmake_values,
                 install_dir: get_option('libdir') / 'cmake/haft')
endforeach

if have_command and have_auditor
  subdir('module')
endif

install_data('../LICENSE', install_dir: get_option('datadir') / 'doc/haft')

# part: [its feature, whether it is built, Debian's names for what it needs]
foreach part, row : {
  'jemalloc heap': ['jemalloc', jemalloc.found(), 'libjemalloc-dev'],
  'Valgrind annotations': ['valgrind', have_valgrind, 'valgrind'],
  'tool interface': ['mpit', have_mpit, 'uthash-dev'],
  'haft-mpit': ['mpi_t', mpi_t_mpich.found(), 'libmpich-dev and the tool interface'],
  'haft command': ['command', have_command, 'libdw-dev, libjansson-dev, libexpat1-dev'],
  'live view of haft top': ['top', have_command and ncurses.found(), 'libncurses-dev'],
  'auditor': ['auditor', have_auditor, 'libxxhash-dev and a 64-bit system'],
  'adapter for MPICH': ['mpich_adapter', have_mpich_adapter, 'uthash-dev'],
  'tests': ['tests', criterion.found(), 'libcriterion-dev'],
}
  if row[1]
    state = 'built'
  elif get_option(row[0]).disabled()
    state = 'left out: -D@0@=disabled'.format(row[0])
  elif part == 'tests' and meson.is_subproject()
    state = 'left out: haft is a subproject'
  else
    state = 'left out: needs ' + row[2]
  endif
  summary(part, state, section: 'Optional parts')
endforeach
