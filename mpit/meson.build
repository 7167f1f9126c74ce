have_mpit = cc.has_header('uthash.h', required: get_option('mpit'))
if have_mpit
  core_sources += files('add_variable.c', 'catalog.c', 'interface.c', 'own.c', 'tool.c', 'view.c')
endif
