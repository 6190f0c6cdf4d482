core_sources += files(
  'arena.c',
  'build.c',
  'check.c',
  'conditions.c',
  'place.c',
  'plan.c',
  'raw_kernel.c',
  'recording.c',
  'rows.c',
  'schedule.c',
  'trace.c',
  'watch.c',
)
