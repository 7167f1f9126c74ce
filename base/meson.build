core_sources += files('backend.c', 'fault.c', 'fork.c', 'io.c', 'launcher.c', 'lock.c', 'options.c',
                      'output.c', 'pages.c', 'parse.c', 'section.c', 'status.c', 'text.c', 'thread.c')
