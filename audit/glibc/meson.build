# A preloaded library must load into a program on any glibc from 2.28 on, as in a container,
# whichever glibc it was built on. For that it takes any_glibc_dep, and glibc_stubs in link_depends.
# tests/audit/glibc/needs checks the result, and says where a function that is too new belongs.

# For the linker only: libraries with these sonames that define the names in moved.c.
glibc_stubs = []
link_stubs = []
foreach soname : ['libdl.so.2', 'libpthread.so.0']
  stub = custom_target(input: 'moved.c', output: soname + '.stub',
    command: [cc.cmd_array(), '-shared', '-fPIC', '-nostdlib', '-Wl,-soname,' + soname, '@INPUT@',
              '-o', '@OUTPUT@'])
  glibc_stubs += stub
  link_stubs += '-Wl,--push-state,--no-as-needed,@0@,--pop-state'.format(stub.full_path())
endforeach

any_glibc_dep = declare_dependency(
  link_whole: static_library('haft-newer-functions', 'newer.c', c_args: '-fno-sanitize=all',
                             gnu_symbol_visibility: 'hidden'),
  # The others are defaults of some distributions' linkers, which an older loader refuses.
  link_args: link_stubs + cc.get_supported_link_arguments(
    '-Wl,-z,nopack-relative-relocs', '-Wl,-z,nomark-plt', '-Wl,--no-gnu2-tls-tag'))
