suites += {
  'autograd': files('autograd_test.c'),
  'grad_hook': files('grad_hook_test.c'),
}
