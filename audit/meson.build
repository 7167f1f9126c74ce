# What haft run preloads. docs/auditor.md explains it.
# A folder adds to the first list what both auditors need, to the second what only the one for
# --heap and --buffers does, and to the third what lies behind malloc.
audit_sources = files('python.c')
full_audit_sources = []
heap_sources = []
subdir('glibc')
subdir('hook')
subdir('exec')
subdir('memory')
subdir('fault')
subdir('heap')
subdir('gpu')
subdir('pools')
subdir('mpi')

auditor_feature = get_option('auditor').require(cc.sizeof('void *') == 8,
                                                error_message: 'it needs a 64-bit system')
have_auditor = (cc.has_header('uthash.h', required: auditor_feature)
                and cc.has_header('xxhash.h', required: auditor_feature))
if not have_auditor
  subdir_done()
endif

if get_option('optimization') == '0'
  warning('without optimisation, pointers that haft leaves on the stack hide leaks from --heap')
endif

audit_folder = get_option('libdir') / 'haft'
# Callers are told apart by return address, which a tail call would replace.
audit_arguments = ['-fno-optimize-sibling-calls', '-fno-plt', aligned_jumps,
                   '-DAUDIT_SANITIZED=@0@'.format((get_option('b_sanitize') != 'none').to_int())]
# A hidden copy of libhaft never meets the program's own. A shared libgcc would be loaded in place
# of a newer one that the program brings.
audit_link_arguments = [stay_loaded, '-static-libgcc', '-Wl,--exclude-libs,ALL', '-Wl,-z,now']

audit_objects = static_library('haft-audit-objects', audit_sources,
  c_args: audit_arguments,
  include_directories: internal_include,
  gnu_symbol_visibility: 'hidden').extract_all_objects(recursive: false)

# A new thread must jump to its routine, and a handler must be able to leave its frame.
fault_objects = static_library('haft-audit-fault-objects', fault_sources,
  c_args: ['-O2', '-fno-plt', '-fno-sanitize=all'],
  include_directories: internal_include,
  gnu_symbol_visibility: 'hidden').extract_all_objects(recursive: false)

subdir('mpi/buffers')

audit_library = shared_module('haft-audit',
  objects: [audit_objects, fault_objects],
  link_args: audit_link_arguments,
  link_depends: glibc_stubs,
  dependencies: [any_glibc_dep, haft_internal_dep],
  install: true, install_dir: audit_folder)

# malloc must jump to what it calls, however the rest is built.
heap_objects = static_library('haft-audit-heap-objects', heap_sources,
  c_args: ['-O2', '-fno-plt', '-fno-builtin-malloc', '-fno-sanitize=all', aligned_jumps],
  include_directories: internal_include,
  gnu_symbol_visibility: 'hidden').extract_all_objects(recursive: false)

audit_heap_library = shared_module('haft-audit-heap', full_audit_sources,
  objects: [audit_objects, fault_objects, heap_objects],
  c_args: audit_arguments,
  link_args: [audit_link_arguments, '-Wl,--wrap=mmap64,--wrap=munmap,--wrap=mremap',
              '-Wl,--version-script=' + meson.current_source_dir() / 'heap/versions.map'],
  link_depends: ['heap/versions.map', glibc_stubs],
  dependencies: [any_glibc_dep, haft_internal_dep, region_dep],
  gnu_symbol_visibility: 'hidden',
  install: true, install_dir: audit_folder)

foreach name : ['audit', 'mpich', 'openmpi']
  install_data('../valgrind' / name + '.supp', install_dir: get_option('datadir') / 'haft')
endforeach
