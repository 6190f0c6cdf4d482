suites += {
  'replay': files('changes.c', 'fixture.c', 'gradients.c', 'graphs.c', 'limits.c', 'loops.c', 'steps.c', 'twins.c'),
  'replay_ops': files('ops.c', 'twins.c'),
}
