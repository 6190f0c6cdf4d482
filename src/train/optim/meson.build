core_sources += files(
  'clip.c',
  'optimizer.c',
)
