fault_sources = files('actions.c', 'interrupted.c', 'masks.c', 'signals.c', 'stacks.c')
heap_sources += files('instruction.c', 'perf.c', 'watch.c')
