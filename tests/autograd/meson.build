suites += {
  'autograd': files('autograd_test.c'),
  'grad_hook': files('grad_hook_test.c'),
  'lost_gradients': files('lost_gradients_test.c'),
  'tape': files('tape_test.c'),
}
