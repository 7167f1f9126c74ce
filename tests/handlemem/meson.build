unit_tests += {
  'tables': {'sources': files('test_table.c', 'test_handles.c', 'test_counts.c', 'test_misuse.c',
                              'test_batch.c', 'test_costly.c', 'test_stale.c', 'test_references.c'),
                'dependencies': test_support, 'also_traced': true},
  'table-damage': {'sources': files('test_damage.c'), 'dependencies': test_support},
}

# The tools would change what these measure.
if get_option('b_sanitize') == 'none'
  test('handlemem-scale',
       executable('scale', 'test_scale.c', dependencies: [haft_internal_dep, criterion, test_support]),
       suite: 'handlemem', timeout: 300)
endif
