core_sources += files(
  'arena.c',
  'build.c',
  'capture.c',
  'chain.c',
  'gradients.c',
  'leaves.c',
  'place.c',
  'plan.c',
  'raw_kernel.c',
  'recording.c',
  'rewrite.c',
)
