# What a user of the installed library relies on. The slower checks are the scripts beside this.
installed_headers = meson.project_source_root() / 'include'
headers_check = find_program('headers')
test('headers-compile-alone-as-c11', headers_check, args: [installed_headers, 'c', cc.cmd_array()],
     suite: 'install', timeout: 120)
if add_languages('cpp', required: false, native: false)
  test('headers-compile-alone-as-c++17', headers_check, suite: 'install', timeout: 120,
       args: [installed_headers, 'c++', meson.get_compiler('cpp').cmd_array()])
endif

# A sanitizer adds symbols and libraries of its own.
if get_option('b_sanitize') == 'none'
  test('exports-only-public-haft-names', find_program('exports'), suite: 'install',
       args: [installed_headers, libhaft.get_shared_lib(), libhaft.get_static_lib()])
  test('any-mix-of-static-and-shared-copies-is-one', find_program('copies'), suite: 'install',
       args: [installed_headers, meson.project_build_root(), cc.cmd_array()], timeout: 120,
       depends: [libhaft.get_shared_lib(), libhaft.get_static_lib()])
  test('examples-in-the-manual-run', find_program('manual.py'), suite: 'install', timeout: 300,
       args: [meson.project_source_root(), meson.project_build_root(), cc.cmd_array()],
       depends: [libhaft.get_shared_lib(), libhaft_mpir, get_variable('libhaft_mpit', [])])
endif
