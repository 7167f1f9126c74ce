# Programs built with the headers of release 0.1.0 carry its inline code, and so its side of the
# protocols between threads. include/ is a copy of those headers and must never change. The race and
# model tests are compiled with it, and run on today's library. They leave out what needs newer
# headers with #ifndef RELEASED_HEADERS.
released = declare_dependency(include_directories: include_directories('include', '../..'),
                              compile_args: '-DRELEASED_HEADERS',
                              link_with: libhaft_core, dependencies: [threads, dl])

released_races = executable('released_races', '../host/races.c', '../host/harness.c',
                            dependencies: released, link_args: host_link, build_by_default: false)
foreach label, setting : host_settings
  confined = 'confined' in setting
  test('released-races-' + label, confined ? confine : released_races,
       args: confined ? [setting['confined'], released_races] : [], env: setting.get('env', []),
       suite: ['released', 'threads'], timeout: 600)
endforeach

released_model = executable('released_model', '../runtime/test_model.c', '../support/support.c',
                            '../support/output.c',
                            dependencies: [released, criterion], build_by_default: false)
foreach label : ['plain', 'traced']
  test('released-model-' + label, released_model, env: host_settings[label].get('env', []),
       suite: 'released', timeout: 120)
endforeach
