unit_tests += {
  'reach': {'sources': files('test_reach.c', '../../../audit/memory/reach.c'),
            'dependencies': test_support},
}
