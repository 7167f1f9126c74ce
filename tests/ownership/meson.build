# How runtimes own memory. Each shape is built twice: as written, and without its marked free.
shapes = files(
  '../../examples/name_service.c', '../../examples/request_buffer.c', '../../examples/send_queue.c',
  '../../examples/transport.c', 'identity_strings.c', 'locked_hash.c', 'nulled_list.c',
  'rank_files.c', 'shared_window.c', 'waiter_queue.c')

# Before glibc 2.34, shm_open is in librt.
shape_deps = [haft_dep, threads, cc.find_library('rt')]
without_free = generator(find_program('sed'), output: '@PLAINNAME@', capture: true,
                         arguments: ['s/.*Leave this line out.*/;/', '@INPUT@'])
memcheck = find_program('valgrind', required: false)
# Valgrind cannot run a sanitized program.
shape_memcheck = memcheck.found() and get_option('b_sanitize') == 'none' ? [memcheck.full_path()] : []

foreach source : shapes
  shape = import('fs').stem(source)
  clean = executable(shape, source, include_directories: internal_include,
                     dependencies: shape_deps)
  leaky = executable(shape + '_leaky', without_free.process(source), c_args: '-w',
                     include_directories: internal_include, dependencies: shape_deps)
  test(shape + '_tears_down_and_its_leak_is_named', find_program('check'),
       args: [source, clean, leaky, shape_memcheck], suite: 'ownership', timeout: 180)
endforeach
