# ./check needs a built MPICH, so `./run long` runs it.
if have_mpich_adapter
  unit_tests += {'mpich-adapter': {'sources': files('test_adapter.c') + mpich_adapter_sources,
                                   'env': {'HAFT_TRACE': '1'}}}
endif
