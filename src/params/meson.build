core_sources += files(
  'blend.c',
  'flat.c',
  'layers.c',
  'names.c',
  'set.c',
  'summary.c',
  'train.c',
)
