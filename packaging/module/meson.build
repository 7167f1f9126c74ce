# What a centre needs to record every job; docs/centres.md explains it. Each file finds the others
# relative to itself, so that the installed tree can be moved.
launchers_folder = get_option('libdir') / 'haft/launchers'
modules_folder = get_option('datadir') / 'haft/modulefiles'
prolog_folder = get_option('libdir') / 'haft'

routes = {}
foreach name, ends : {
  'launchers_to_bin': [launchers_folder, get_option('bindir')],
  'modules_to_bin': [modules_folder, get_option('bindir')],
  'modules_to_launchers': [modules_folder, launchers_folder],
  'prolog_to_bin': [prolog_folder, get_option('bindir')],
}
  routes += {name: run_command('realpath', '--canonicalize-missing', '--no-symlinks', '--relative-to',
                               prefix / ends[0], prefix / ends[1], check: true).stdout().strip()}
endforeach

foreach name : ['srun', 'mpiexec', 'mpirun', 'mpiexec.hydra', 'mpiexec.mpich', 'mpirun.mpich',
                'mpiexec.openmpi', 'mpirun.openmpi']
  install_symlink(name, pointing_to: routes['launchers_to_bin'] / 'haft', install_dir: launchers_folder)
endforeach
configure_file(input: 'haft.lua.in', output: 'haft.lua', install_dir: modules_folder,
               configuration: routes + {'version': meson.project_version()})
configure_file(input: 'task-prolog.in', output: 'task-prolog', install_dir: prolog_folder,
               install_mode: 'rwxr-xr-x', configuration: routes)
