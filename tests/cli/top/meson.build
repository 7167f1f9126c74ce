grower = executable('grower', 'grower.c', dependencies: haft_internal_dep,
                    override_options: ['debug=true', 'optimization=0'])
busy_reader = executable('busy_reader', 'busy_reader.c', dependencies: command_dep)
no_mapping = shared_module('no-mapping', 'no_mapping.c')

top_environment = cli_environment + {
  'TEST_GROWER': grower.full_path(),
  'TEST_BUSY_READER': busy_reader.full_path(),
  'TEST_NO_MAPPING': no_mapping.full_path(),
  'TEST_NCURSES': ncurses.found().to_string(),
  'SANITIZED': sanitized.to_string(),
}
foreach name : ['states', 'heap']
  test('cli_' + name, find_program('python3'), args: files('test_@0@.py'.format(name)),
       env: top_environment, suite: 'cli', timeout: 600,
       depends: [haft_command, top_command, grower, busy_reader, no_mapping, cli_writer,
                 get_variable('audit_library', [])])
endforeach
