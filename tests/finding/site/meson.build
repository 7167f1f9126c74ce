plugins = []
foreach name, size : {'first': 1000, 'twin': 1000, 'other': 3000}
  plugins += shared_module(name, 'plugin.c', c_args: '-DFRAME_SIZE=@0@'.format(size))
endforeach
plugins += custom_target(output: 'libmoved.so',
  input: shared_module('unmoved', 'plugin.c', c_args: '-DFRAME_SIZE=1000',
                       link_args: '-Wl,--build-id=0x0123456789abcdef'),
  command: [find_program('move-headers'), '@INPUT@', '@OUTPUT@'])
loader_test_dep = declare_dependency(
  dependencies: test_support,
  compile_args: '-DPLUGINS="@0@"'.format(meson.current_build_dir()))

unit_tests += {
  'stacks': {'sources': files('test_stack.c', 'test_loader.c', 'test_stack_use.c',
                              'test_site.c', 'test_unwind_rule.c'),
             'dependencies': loader_test_dep, 'depends': plugins},
}

# As on a C library from before glibc 2.35. There the child of a program with threads cannot name a
# plugin. The cross build's runner forks each test, and an emulator has threads.
if not meson.is_cross_build()
  unit_tests += {'stacks-on-an-old-libc': {
    'sources': files('test_loader.c', '../../../finding/site/loader.c'),
    'depends': plugins,
    'dependencies': [loader_test_dep, declare_dependency(compile_args: '-DHAFT_NO_FIND_OBJECT')]}}
endif
