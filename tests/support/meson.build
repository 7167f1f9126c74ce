test_support = declare_dependency(
  link_with: static_library('test_support', 'support.c', 'output.c',
                            dependencies: [haft_internal_dep, criterion]))
