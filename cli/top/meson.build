command_sources += files('frame.c')
top_screen_sources = files('screen.c')
