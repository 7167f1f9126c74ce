launcher_source = files('launcher.c')
launcher = executable('launcher', launcher_source, dependencies: haft_mpir_dep)
executable('demo_mailbox', 'demo_mailbox.c', dependencies: [haft_dep, haft_jemalloc_dep, threads])
