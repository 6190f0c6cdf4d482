suites += {
  'replay': files('gradients.c', 'graphs.c', 'limits.c', 'steps.c', 'twins.c'),
  'replay_ops': files('ops.c', 'twins.c'),
}
