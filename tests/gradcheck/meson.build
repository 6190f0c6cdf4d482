suites += {
  'gradcheck_kernel': files('gradcheck_kernel_test.c'),
  'gradcheck': files('gradcheck_test.c'),
}
