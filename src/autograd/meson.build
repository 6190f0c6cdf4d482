core_sources += files(
  'accumulate.c', 'backward.c', 'checkpoint.c', 'functional.c', 'grad_hook.c', 'graphviz.c', 'jacobian.c', 'lookups.c',
  'pass.c', 'walk.c',
)
