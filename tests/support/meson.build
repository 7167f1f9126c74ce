# A cross build has a stand-in for Criterion, which is strict by itself.
if not meson.is_cross_build()
  criterion = declare_dependency(
    link_whole: static_library('strict', 'strict.c', dependencies: criterion),
    dependencies: criterion)
endif

test_support = declare_dependency(
  link_with: static_library('test_support', 'support.c', 'output.c',
                            dependencies: [haft_internal_dep,
                                           criterion.partial_dependency(compile_args: true)]))
