unit_tests += {'stacks': {'sources': files('test_stack.c')}}
