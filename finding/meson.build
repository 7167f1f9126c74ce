core_sources += files('intern.c', 'leak_roots.c', 'leaks.c', 'mark.c', 'misuse.c', 'module.c',
                      'name.c', 'rank.c', 'repeats.c', 'report.c', 'site.c', 'stack.c', 'text.c')
core_sources += files('store.c', 'store_file.c', 'store_site.c', 'store_watcher.c')
core_sources += files('event_log.c', 'event_log_clock.c', 'event_log_file.c')
