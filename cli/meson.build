command_libraries = [packages['libdw'], packages['libelf'], packages['jansson'], packages['expat'],
                     packages['zlib'], cc.find_library('iberty', required: get_option('command'))]
ncurses = packages['ncursesw']
have_command = true
foreach each : command_libraries
  have_command = have_command and each.found()
endforeach
if not have_command
  subdir_done()
endif

prefix = get_option('prefix')
layout = configuration_data({'auditor': have_auditor.to_int()})
foreach name, ends : {
  'libraries': [prefix / get_option('bindir'), prefix / get_option('libdir') / 'haft'],
  'suppressions': [prefix / get_option('bindir'), prefix / get_option('datadir') / 'haft'],
  'source_suppressions': [meson.current_build_dir(), meson.project_source_root() / 'valgrind'],
}
  layout.set(name, run_command('realpath', '--canonicalize-missing', '--relative-to', ends,
                               check: true).stdout().strip())
endforeach
configure_file(input: 'layout.h.in', output: 'layout.h', configuration: layout)

# All but main, which the tests and the fuzzers link too.
command_sources = files('command_diff.c', 'command_record.c', 'command_report.c', 'command_run.c', 'command_top.c')
subdir('support')
subdir('symbols')
subdir('report')
subdir('timeline')
subdir('load')
subdir('render')
subdir('top')
subdir('diff')
subdir('run')
command_parts = static_library('haft-command', command_sources,
                               dependencies: [haft_internal_dep, command_libraries])
command_dep = declare_dependency(link_with: command_parts,
                                 dependencies: [haft_internal_dep, command_libraries])

# Without jemalloc, which makes no report faster, and with libstdc++ would double the time to start.
haft_command = executable('haft', 'main.c', dependencies: command_dep,
                          install: true)
top_command = []
if ncurses.found()
  top_command = executable('haft-top', 'main.c', top_screen_sources,
                           dependencies: [command_dep, ncurses],
                           install: true, install_dir: get_option('libdir') / 'haft')
endif
install_man('haft.1')
install_data('pytest_haft.py', install_dir: get_option('datadir') / 'haft')
install_data('ctest-wrapper', install_dir: get_option('datadir') / 'haft', install_mode: 'rwxr-xr-x')
meson.override_find_program('haft', haft_command)

# It is loaded into programs that were built with no sanitizer.
memcheck_library = shared_module('haft-memcheck', 'run/memcheck_preload.c',
  '../base/io.c', '../base/launcher.c', '../finding/record/notice.c',
  '../finding/record/store_format.c',
  c_args: '-fno-sanitize=all',
  link_args: ['-fno-sanitize=all',
              '-Wl,--version-script=' + meson.current_source_dir() / 'run/no-exports.map'],
  link_depends: ['run/no-exports.map', glibc_stubs],
  include_directories: internal_include,
  dependencies: any_glibc_dep,
  gnu_symbol_visibility: 'hidden',
  install: true, install_dir: get_option('libdir') / 'haft')
