if not have_command
  subdir_done()
endif

unit_tests += {
  'log_reader': {
    'sources': files('test_reader.c'),
    'dependencies': command_dep,
    'env': {'KEPT_LOG': meson.current_source_dir() / 'kept-1/sample.haftlog'},
  },
}

# The tests look for lines and callers, whatever the build type.
timeline_programs = [haft_command, grower]
foreach name : ['counted', 'shapes', 'solver']
  timeline_programs += executable(name, name + '.c', dependencies: [haft_dep, threads],
                                  override_options: ['debug=true', 'optimization=0'])
endforeach

timeline_environment = {
  'COMMAND': haft_command.full_path(),
  'PROGRAMS': meson.current_build_dir(),
  'SANITIZED': sanitized.to_string(),
  'PYTHONDONTWRITEBYTECODE': '1',
}
foreach name, suite : {'timeline': 'timeline', 'page': 'timeline', 'log_threads': 'threads'}
  test(name, find_program('python3'), args: files('test_@0@.py'.format(name)), suite: suite,
       env: timeline_environment, depends: timeline_programs, timeout: 900)
endforeach
maze = executable('maze', 'maze.c', dependencies: haft_internal_dep,
                  override_options: ['debug=true', 'optimization=0'])
test('page_totals', find_program('python3'), args: files('test_totals.py'), suite: 'timeline',
     env: top_environment + timeline_environment, depends: [timeline_programs, maze], timeout: 900)
