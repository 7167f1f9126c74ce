command_sources += files(
  'closing.c',
  'html.c',
  'html_chart.c',
  'html_findings.c',
  'html_flame.c',
  'html_memory.c',
  'html_page.c',
  'html_ranks.c',
  'html_timeline.c',
  'json.c',
  'memory_text.c',
  'pprof.c',
  'resident_text.c',
  'sarif.c',
  'suppressions.c',
  'text.c',
  'words.c',
)
command_sources += custom_target(
  input: ['page/page.css', 'page/page.js', 'page/flame.js'], output: 'page_assets.h', capture: true,
  command: [find_program('../support/embed'), 'page_style', '@INPUT0@', 'page_script', '@INPUT1@',
            'flame_script', '@INPUT2@'])
