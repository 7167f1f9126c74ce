# Each folder mirrors one of the source's, and adds its Criterion programs to this dictionary:
# name: {'sources': files, 'dependencies': further ones, 'env': settings}. The last two are optional.
# They run natively, and again in the Valgrind and sanitizer setups.
unit_tests = {}
subdir('mpit')
subdir('procinfo')
subdir('ownership')
subdir('cli')
subdir('fuzz')
subdir('timeline')
subdir('mpich')

foreach name, unit : unit_tests
  program = executable(name, unit['sources'],
                       dependencies: [haft_internal_dep, criterion, unit.get('dependencies', [])])
  test(name, program, env: unit.get('env', {}), suite: 'unit', timeout: 120)
endforeach

# Test setups belong to the top project.
if not meson.is_subproject()
  subdir('setups')
endif
subdir('scripts')
subdir('install')
subdir('audit')
subdir('host')
