io_test_support = static_library('io_test_support', 'files.c', c_args: test_args, dependencies: test_dependencies)

# NAME is the program NAME_test.c.
io_suites = [
  'files',
  'disk_' + system_kind,
  'safetensors',
  'in_memory',
  'npy',
  'idx',
  'params_io',
  'checkpoint',
  'recurrent_models',
  'dlpack',
  'dlpack_no_memory',
  'npz_absent',
  'vision',
  'llama',
  'ported',
]
if libzip.found()
  io_suites += 'npz'
endif

# These bring a variant of some of the library, which takes the real one's place.
variant_sources = {'npz_absent': npz_absent_sources, 'dlpack_no_memory': dlpack_export_source}
variant_args = {'dlpack_no_memory': ['-Dmalloc=no_malloc']}

# This one includes the C of a page of the docs.
code_of_page = 'import sys; print(open(sys.argv[1], encoding="utf-8").read().split("```")[1][1:])'
variant_sources += {'ported': custom_target(input: '../../docs/from-pytorch.md', output: 'from_pytorch.inc',
  command: [find_program('python3', native: true), '-c', code_of_page, '@INPUT@'], capture: true)}

# These replace Jansson's allocator. A copy of Jansson inside the shared library would be out of their reach.
has_private_jansson = meson.is_cross_build() or is_windows or jansson.type_name() == 'internal'
suites_with_objects = has_private_jansson ? ['safetensors', 'in_memory', 'checkpoint'] : []

foreach suite : io_suites
  has_objects = suite in suites_with_objects
  program = executable(suite + '_test', suite + '_test.c', variant_sources.get(suite, []),
    c_args: test_args + variant_args.get(suite, []),
    include_directories: includes,
    objects: has_objects ? libgradtape_io.extract_all_objects(recursive: false) : [],
    link_args: has_objects ? io_link_args : [],
    link_with: [io_test_support, support],
    dependencies: [test_dependencies, jansson, zlib, dlpack],
  )
  test(suite, program, suite: 'io', timeout: 900)
endforeach

# These run the tool, and compile and run what it writes.
if not meson.is_cross_build() and not is_windows
  cpp_command = add_languages('cpp', required: false, native: false) ? meson.get_compiler('cpp').cmd_array() : []
  compilers = [' '.join(cc.cmd_array()), ' '.join(cpp_command)]
  test('to_c', find_program('python3'), args: [files('to_c_test.py'), gradtape_to_c, compilers], suite: 'io', timeout: 900)

  tied_constants = custom_target(
    input: '../fixtures/files/tied.safetensors',
    output: ['tied.c', 'tied.h'],
    command: [gradtape_to_c, '@INPUT@', '@OUTPUT0@'],
  )
  program = executable('to_c_model_test', 'to_c_model_test.c', tied_constants, dependencies: gradtape_dep)
  test('to_c_model', program, suite: 'io')
endif
