core_sources += files(
  'event_log.c',
  'event_log_file.c',
  'handover.c',
  'refusal.c',
  'schedule.c',
  'store.c',
  'store_file.c',
  'store_format.c',
  'survey.c',
  'totals.c',
  'vitals.c',
)

# For the auditor and the command. libhaft has no use for these.
notice_sources = files('notice.c', 'program.c')
