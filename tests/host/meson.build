# haft inside somebody else's process. harness.c checks the order of every lock that is taken.
host_link = ['-Wl,--wrap=haft_lock_take', '-Wl,--wrap=haft_lock_drop']
host_harness = static_library('host_harness', 'harness.c', include_directories: internal_include,
                              build_by_default: false)
host_dep = declare_dependency(link_whole: host_harness, link_args: host_link,
                              dependencies: haft_internal_dep)

# The library once more, with a call at each named step.
with_steps = ['-DHAFT_TEST_STEPS', '-include', meson.project_source_root() / 'base/step.h']
steps = files('steps/caches.c', 'steps/frees.c', 'steps/heap.c', 'steps/loader.c', 'steps/pages.c',
              'steps/partners.c', 'steps/teardown.c')
host_programs = {
  'steps': executable('host_steps', steps, 'harness.c', core_sources,
                      c_args: [core_arguments, with_steps], link_args: host_link,
                      include_directories: internal_include, dependencies: [threads, dl],
                      build_by_default: false),
}
sanitized_flag = '-DSANITIZED=@0@'.format(sanitized.to_int())
foreach name : ['races', 'capacity', 'fork']
  host_programs += {name: executable('host_' + name, name + '.c', c_args: sanitized_flag,
                                     dependencies: host_dep, build_by_default: false)}
endforeach

confine = executable('confine', 'confine.c', include_directories: internal_include,
                     build_by_default: false)
host_settings = {
  'plain': {},
  'traced': {'env': ['HAFT_TRACE=1']},
  'no-membarrier': {'confined': 'no-membarrier'},
  'traced-no-membarrier': {'confined': 'no-membarrier',
                           'env': ['HAFT_TRACE=1', 'HAFT_STACK_DEPTH=1']},
  'memory-limit': {'confined': 'memory-limit'},
}
foreach name, program : host_programs
  foreach label, setting : host_settings
    confined = 'confined' in setting
    test('@0@-@1@'.format(name, label), confined ? confine : program,
         args: confined ? [setting['confined'], program] : [], env: setting.get('env', []),
         suite: ['host', 'threads'], timeout: 600)
  endforeach
endforeach

# A sanitizer's own memory and runtime would be what these measure and load, and it would have to
# be told of each switch between fibers.
if get_option('b_sanitize') == 'none'
  foreach name, sources : {'limits': ['limits.c', 'own_limits.c', 'idle_pages.c', 'unwritable.c',
                                      'cancellation.c'],
                           'soak': 'soak.c', 'fibers': 'fibers.c'}
    program = executable('host_' + name, sources, dependencies: host_dep, build_by_default: false)
    foreach label : ['plain', 'traced']
      test('@0@-@1@'.format(name, label), program, env: host_settings[label].get('env', []),
           suite: 'host', timeout: 600)
    endforeach
  endforeach
  subdir('loading')
endif
