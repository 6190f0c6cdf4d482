io_test_support = static_library('io_test_support', 'files.c', c_args: test_args, dependencies: test_dependencies)

# NAME is the program NAME_test.c.
io_suites = [
  'files',
  'safetensors',
  'npy',
  'idx',
  'params_io',
  'recurrent_models',
  'dlpack',
  'dlpack_no_memory',
  'npz_absent',
  'vision',
  'llama',
]
if libzip.found()
  io_suites += 'npz'
endif

# These bring a variant of some of the library, which takes the real one's place.
variant_sources = {'npz_absent': npz_absent_sources, 'dlpack_no_memory': dlpack_export_source}
variant_args = {'dlpack_no_memory': ['-Dmalloc=no_malloc']}

foreach suite : io_suites
  program = executable(suite + '_test', suite + '_test.c', variant_sources.get(suite, []),
    c_args: test_args + variant_args.get(suite, []),
    include_directories: includes,
    link_with: [io_test_support, support],
    dependencies: [test_dependencies, jansson, zlib, dlpack],
  )
  test(suite, program, suite: 'io', timeout: 900)
endforeach
