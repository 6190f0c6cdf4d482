suites += {
  'training': files('training_test.c'),
  'optim': files('optim_test.c'),
  'params': files('params_test.c'),
  'constant': files('constant_test.c'),
}
