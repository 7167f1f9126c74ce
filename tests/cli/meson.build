if not have_command
  subdir_done()
endif

unit_tests += {
  'cli_readers': {
    'sources': files('load/test_readers.c', '../fuzz/readers.c'),
    'dependencies': command_dep,
    'env': {'TEST_KEPT': meson.current_source_dir() / 'kept'},
  },
}

# The tests look for lines, inlined calls and jumps, whatever the build type.
with_lines = ['debug=true', 'optimization=2']
cli_subject = executable('subject', 'subject.c', dependencies: haft_dep, override_options: with_lines)
cli_writer = executable('writer', 'writer.c', dependencies: haft_internal_dep,
                        override_options: with_lines)
cli_recorded = executable('recorded', 'run/recorded.c', override_options: with_lines)

cli_environment = {
  'TEST_HAFT': haft_command.full_path(),
  'TEST_SUBJECT': cli_subject.full_path(),
  'TEST_WRITER': cli_writer.full_path(),
  'TEST_RECORDED': cli_recorded.full_path(),
  'TEST_CC': ' '.join(cc.cmd_array()),
  'TEST_MESON': find_program('meson').full_path(),
  'TEST_AUDITOR': have_auditor.to_string(),
  'TEST_SANITIZE': get_option('b_sanitize'),
  'PYTHONPATH': meson.current_source_dir(),
  'PYTHONDONTWRITEBYTECODE': '1',
}
foreach name, room : {'lines': 'symbols', 'filters': 'report', 'store': 'load', 'memcheck': 'load',
                      'report': 'render', 'diff': 'diff', 'runners': 'run', 'record': 'run',
                      'run': 'run', 'launchers': 'run', 'signals': 'run', 'unchecked': 'run'}
  test('cli_' + name, find_program('python3'), args: files(room / 'test_@0@.py'.format(name)),
       env: cli_environment, suite: 'cli', timeout: 600,
       depends: [haft_command, memcheck_library, cli_subject, cli_writer, cli_recorded,
                 get_variable('audit_library', []), get_variable('audit_heap_library', [])])
endforeach
subdir('top')
subdir('timeline')
