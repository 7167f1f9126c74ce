launcher_source = files('launcher.c')
launcher = executable('launcher', launcher_source, dependencies: haft_mpir_dep)
