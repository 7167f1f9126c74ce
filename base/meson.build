core_sources += files('backend.c', 'fork.c', 'io.c', 'launcher.c', 'lock.c', 'options.c',
                      'pages.c', 'parse.c', 'section.c', 'status.c', 'text.c', 'thread.c')
