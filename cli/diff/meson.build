command_sources += files('figures.c', 'lines.c')
