fault_sources = files('actions.c', 'interrupted.c', 'masks.c', 'signals.c', 'stacks.c')
