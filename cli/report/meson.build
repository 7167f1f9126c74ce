command_sources += files(
  'baseline.c',
  'owner.c',
  'report.c',
  'stored.c', 'suppress.c',
)
command_sources += custom_target(
  input: 'runtimes.rules', output: 'runtime_rules.h', capture: true,
  command: [find_program('../support/embed'), 'runtime_rules', '@INPUT@'])
