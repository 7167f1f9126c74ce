test('check-includes', find_program('test_check_includes.py'), suite: 'scripts')
