unit_tests += {'callbacks': {'sources': files('test_callbacks.c'), 'dependencies': test_support}}
