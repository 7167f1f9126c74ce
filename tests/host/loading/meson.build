archive_dep = declare_dependency(include_directories: public_include, dependencies: [threads, dl],
                                 link_with: libhaft.get_static_lib())
loadable = {
  'library': libhaft.get_shared_lib(),
  'loader': executable('loader', 'loader.c', dependencies: [threads, dl], build_by_default: false),
}
foreach name, library : {'first': haft_dep, 'second': haft_dep, 'own_copy': archive_dep}
  loadable += {name: shared_module(name, 'plugin.c', c_args: '-DPLUGIN_NAME="@0@"'.format(name),
                                   dependencies: library, build_by_default: false)}
endforeach
foreach name, library : {'shared': haft_dep, 'archive': archive_dep, 'static': archive_dep}
  loadable += {name: executable(name, 'early_and_late.c', dependencies: [library, threads],
                                link_args: name == 'static' ? '-static' : [],
                                build_by_default: false)}
endforeach
if add_languages('cpp', required: false, native: false)
  loadable += {'cpp': executable('cpp', 'host.cpp', dependencies: [haft_dep, threads],
                                 build_by_default: false)}
endif

paths = []
targets = []
foreach name, target : loadable
  paths += '@0@=@1@'.format(name, target.full_path())
  targets += target
endforeach
test('loading', find_program('test_loading.py'), args: paths, depends: targets, suite: 'host',
     timeout: 600)
