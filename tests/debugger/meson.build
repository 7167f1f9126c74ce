if get_option('debug') and get_option('b_sanitize') == 'none' and find_program('gdb', required: false).found()
  test('gdb-script', find_program('test_gdb.py'), suite: 'debugger', timeout: 600,
       args: [files('../../debugger/haft-gdb.py'),
              executable('subject', 'subject.c', dependencies: haft_dep,
                         override_options: 'optimization=0')])
endif
