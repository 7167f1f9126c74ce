project('consumer', 'c')

executable('with_haft', 'main.c', dependencies: dependency('haft', version: '>= 0.1'))
executable('with_static', 'main.c', dependencies: dependency('haft', static: true))
executable('with_jemalloc', 'main.c', dependencies: dependency('haft-jemalloc'))
executable('tool', 'tool.c', dependencies: [dependency('haft-mpit'), dependency('haft-mpir')])
