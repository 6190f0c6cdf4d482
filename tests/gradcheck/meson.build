suites += {
  'gradcheck_kernel': files('gradcheck_kernel_test.c', 'conventions_test.c'),
  'gradcheck': files('gradcheck_test.c'),
}

if add_languages('cpp', required: false, native: false)
  foreach suite, handling : {'gradcheck_cpp': [], 'gradcheck_cpp_without_exceptions': ['-fno-exceptions']}
    test(suite, executable(suite + '_test', 'lambdas_test.cpp',
      link_with: support,
      dependencies: test_dependencies,
      cpp_args: handling,
      override_options: ['cpp_std=c++17'],
    ), timeout: 900)
  endforeach
endif
