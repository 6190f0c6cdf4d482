core_sources += files(
  'batch_norm.c',
  'blend.c',
  'constants.c',
  'flat.c',
  'gradcheck.c',
  'layers.c',
  'names.c',
  'set.c',
  'summary.c',
  'train.c',
)
