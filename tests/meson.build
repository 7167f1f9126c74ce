# Each folder mirrors one of the source's, and adds its Criterion programs to this dictionary:
# name: {'sources': files, 'dependencies': further ones, 'env': settings, 'also_traced': whether it
# runs a second time with HAFT_TRACE=1}. All but the first are optional.
# They run natively, and again in the Valgrind and sanitizer setups.
unit_tests = {}

sanitized = get_option('b_sanitize') != 'none'

subdir('support')
subdir('base')
subdir('finding')
subdir('finalize')
subdir('trmem')
subdir('handlemem')
subdir('runtime')
subdir('valgrind')
subdir('debugger')
subdir('mpit')
subdir('procinfo')
subdir('ownership')
subdir('audit/memory')
subdir('audit/mpi/buffers')
subdir('cli')
subdir('fuzz')
subdir('mpich')

foreach name, unit : unit_tests
  program = executable(name, unit['sources'],
                       dependencies: [haft_internal_dep, criterion, unit.get('dependencies', [])])
  test(name, program, env: unit.get('env', {}), depends: unit.get('depends', []), suite: 'unit',
       timeout: 120)
  if unit.get('also_traced', false)
    test(name + '-traced', program, env: {'HAFT_TRACE': '1'}, suite: 'unit', timeout: 120)
  endif
endforeach

# Test setups belong to the top project.
if not meson.is_subproject()
  subdir('setups')
endif
subdir('scripts')
subdir('install')
subdir('audit')
subdir('host')
