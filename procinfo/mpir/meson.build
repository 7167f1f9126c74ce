# haft-mpir: the symbols that debuggers read in a launcher. They need its debug information.
mpir_source = files('mpir.c')
libhaft_mpir = static_library('haft-mpir', mpir_source,
  include_directories: public_include,
  override_options: ['debug=true'],
  install: true)
haft_mpir_dep = declare_dependency(link_with: libhaft_mpir, dependencies: haft_dep)
meson.override_dependency('haft-mpir', haft_mpir_dep)
pkgconfig.generate(libhaft_mpir, requires: 'haft',
                   description: 'The MPIR debugger interface for a launcher\'s process table')
