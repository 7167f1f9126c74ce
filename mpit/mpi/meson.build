# haft-mpit: the standard's MPI_T_ functions, for MPICH's mpi.h.
mpi_t_source = files('mpi_t.c')
get_option('mpi_t').require(have_mpit, error_message: 'haft-mpit needs the feature mpit')
mpi_t_mpich = have_mpit ? packages['mpich'] : dependency('', required: false)

if have_mpit
  # For a runtime to compile against its own mpi.h.
  install_data(mpi_t_source, install_dir: get_option('datadir') / 'haft')
endif

if mpi_t_mpich.found()
  libhaft_mpit = shared_library('haft-mpit', mpi_t_source,
    dependencies: [haft_dep, mpi_t_mpich],
    version: meson.project_version(),
    install: true, install_rpath: '$ORIGIN')
  # MPICH has the same functions, so it must come later on the link line.
  haft_mpit_dep = declare_dependency(link_with: libhaft_mpit, dependencies: [haft_dep, mpi_t_mpich])
  meson.override_dependency('haft-mpit', haft_mpit_dep)
  pkgconfig.generate(libhaft_mpit, requires: ['haft', 'mpich'],
                     description: 'The MPI tool information interface (MPI_T) on haft')
endif
