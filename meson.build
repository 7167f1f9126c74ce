project('haft', 'c',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0.0',
  default_options: ['c_std=c11', 'buildtype=debugoptimized', 'warning_level=2',
                    'pkgconfig.relocatable=true'])

cc = meson.get_compiler('c')
pkgconfig = import('pkgconfig')

add_project_arguments(
  '-D_GNU_SOURCE',
  cc.get_supported_arguments('-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
                             '-Wformat=2', '-Wundef'),
  # Valgrind 3.19 cannot read clang's DWARF 5.
  cc.get_id() == 'clang' and get_option('debug') ? ['-gdwarf-4'] : [],
  language: 'c')

public_include = include_directories('include')
# Inside the project a header is named by its folder: "base/lock.h".
internal_include = include_directories('include', '.')

threads = dependency('threads')
dl = dependency('dl')

# What the optional parts need. A pkg-config file may name a folder or a library that is not there,
# so a package only counts once a program has been built with it.
packages = {}
foreach name, row : {
  # package: [the feature that needs it, a header, a function, the least version]
  'jemalloc': [get_option('jemalloc'), 'jemalloc/jemalloc.h', 'mallocx', []],
  'mpich': [get_option('mpi_t'), 'mpi.h', 'MPI_Init', []],
  'libdw': [get_option('command'), 'elfutils/libdwfl.h', 'dwfl_begin', []],
  'zlib': [get_option('command'), 'zlib.h', 'deflate', []],
  'ncursesw': [get_option('top'), 'curses.h', 'newterm', []],
  'libelf': [get_option('command'), 'gelf.h', 'elf_begin', []],
  'jansson': [get_option('command'), 'jansson.h', 'json_sprintf', '>= 2.11'],
  'expat': [get_option('command'), 'expat.h', 'XML_Parse', []],
  'criterion': [get_option('tests').disable_auto_if(meson.is_subproject()),
                'criterion/criterion.h', 'criterion_initialize', []],
}
  package = dependency(name, version: row[3], required: row[0], include_type: 'system')
  if package.found() and not cc.has_function(row[2], prefix: '#include <@0@>'.format(row[1]),
                                             dependencies: package)
    trouble = 'no program can be built with the flags in @0@.pc; see meson-log.txt'.format(name)
    row[0].require(false, error_message: trouble)
    warning(trouble)
    package = dependency('', required: false)
  endif
  packages += {name: package}
endforeach
jemalloc = packages['jemalloc']
have_valgrind = cc.has_header('valgrind/memcheck.h', required: get_option('valgrind'))
cc.has_header('uthash.h', required: true)

# Each folder adds its files, in the order in which they may use each other.
core_sources = []
subdir('valgrind')
subdir('base')
subdir('finding')
subdir('finalize')
subdir('trmem')
subdir('handlemem')
subdir('mpit')
subdir('procinfo')
subdir('runtime')

# Intel's Skylake family decodes a jump across a 32-byte boundary anew each time, which costs
# tracing a tenth or more. clang and gcc spell the remedy differently.
aligned_jumps = cc.first_supported_argument('-mbranches-within-32B-boundaries',
                                            '-Wa,-mbranches-within-32B-boundaries')

core_arguments = ['-DHAFT_VERSION="@0@"'.format(meson.project_version()), '-fno-plt', aligned_jumps,
                  '-fno-semantic-interposition', cc.get_supported_arguments('-mprfchw'),
                  '-DHAFT_HAVE_VALGRIND=@0@'.format(have_valgrind.to_int())]

# Threads and exit handlers call back into the library, so dlclose must leave it mapped.
stay_loaded = '-Wl,-z,nodelete'

libhaft_core = static_library('haft-core', core_sources,
  c_args: core_arguments,
  include_directories: internal_include,
  dependencies: [threads, dl],
  gnu_symbol_visibility: 'hidden',
  pic: true)

# Users get the library as one object. A module that took only the parts of libhaft.a that it calls
# would export only those, and a second module would be bound half to them and half to libhaft.so.
whole_core = custom_target('haft.o', input: libhaft_core, output: 'haft.o',
  command: [cc.cmd_array(), get_option('c_args'), get_option('b_lto') ? ['-flto'] : [],
            '-r', '-nostdlib', '-Wl,--whole-archive', '@INPUT@', '-o', '@OUTPUT@'])

libhaft = both_libraries('haft', whole_core,
  include_directories: public_include, # for the uninstalled pkg-config file
  link_args: [stay_loaded, '-Wl,-Bsymbolic-functions'],
  link_language: 'c',
  dependencies: [threads, dl],
  soversion: 2,
  install: true)
install_subdir('include/haft', install_dir: get_option('includedir'))

haft_dep = declare_dependency(include_directories: public_include,
                              link_with: libhaft.get_shared_lib())
meson.override_dependency('haft', haft_dep)
meson.override_dependency('haft',
                          declare_dependency(include_directories: public_include,
                                             link_with: libhaft.get_static_lib(),
                                             link_args: stay_loaded),
                          static: true)
pkgconfig.generate(libhaft, libraries_private: stay_loaded,
                   description: 'Handle tables, a traced heap and ordered teardown')

# The library with its internal functions, for the command, the auditor and white-box tests.
haft_internal_dep = declare_dependency(include_directories: internal_include,
                                       link_with: libhaft_core, dependencies: [threads, dl])

# The core only refers to jemalloc weakly, which --as-needed would take for no use at all.
haft_jemalloc_dep = declare_dependency()
if jemalloc.found()
  keep_jemalloc = '-Wl,--push-state,--no-as-needed,-ljemalloc,--pop-state'
  # The sanitizers bring their own allocator.
  if get_option('b_sanitize') == 'none'
    haft_jemalloc_dep = declare_dependency(link_args: keep_jemalloc)
  endif
  meson.override_dependency('haft-jemalloc',
                            declare_dependency(dependencies: [haft_dep, haft_jemalloc_dep]))
  pkgconfig.generate(name: 'haft-jemalloc', requires: 'haft', libraries: keep_jemalloc,
                     description: 'haft with jemalloc as its heap; for programs, not libraries')
endif

subdir('audit')
subdir('cli')
subdir('debugger')
subdir('mpit/mpi')
subdir('procinfo/mpir')
subdir('mpich')
if not meson.is_subproject()
  subdir('examples')
endif

criterion = packages['criterion']
if criterion.found()
  subdir('tests')
endif
subdir('packaging')
