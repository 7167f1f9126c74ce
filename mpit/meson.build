have_mpit = cc.has_header('uthash.h', required: get_option('mpit'))
if have_mpit
  core_sources += files('catalog.c', 'category.c', 'enum.c', 'interface.c', 'own.c', 'query.c',
                        'session.c', 'value.c', 'variable.c', 'view.c')
endif
