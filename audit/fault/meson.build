fault_sources = files('actions.c', 'cause.c', 'crash.c', 'interrupted.c', 'masks.c', 'signals.c',
                      'stacks.c', 'x86.c')
heap_sources += files('choice.c', 'guards.c', 'instruction.c', 'perf.c', 'unused.c', 'watch.c')
heap_sources += files('bare_calls.c', 'cause_in_heap.c', 'own_code.c', 'transfers.c')
