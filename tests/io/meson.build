io_test_support = static_library('io_test_support', 'files.c', c_args: test_args, dependencies: test_dependencies)

# NAME is the program NAME_test.c. npz_absent brings the sources of a build without libzip, which hide the library's.
foreach suite : ['files', 'safetensors', 'npy', 'idx', 'dlpack', 'npz_absent'] + (libzip.found() ? ['npz'] : [])
  program = executable(suite + '_test', suite + '_test.c', suite == 'npz_absent' ? npz_absent_sources : [],
    c_args: test_args,
    include_directories: includes,
    link_with: [io_test_support, support],
    dependencies: [test_dependencies, jansson, zlib, dlpack],
  )
  test(suite, program, suite: 'io', timeout: 900)
endforeach
