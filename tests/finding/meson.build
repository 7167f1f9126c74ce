unit_tests += {
  'findings': {'sources': files('test_report.c', 'test_leaks.c', 'test_census.c'),
               'dependencies': test_support},
}
subdir('site')
