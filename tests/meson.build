models = files('models.c')

# Each has its rows in ops/, its fuzzed calls in fuzz/ops/, and a suite.
op_families = ['elementwise', 'reduce', 'shape', 'index', 'products', 'norms', 'loss', 'window', 'recurrent']
op_dependencies = [gradtape_dep, libm]
if with_linalg
  op_families += 'linalg'
  op_dependencies += gradtape_linalg_dep
endif
op_sources = []
foreach family : op_families
  op_sources += files('ops' / family + '.c')
endforeach
op_table = declare_dependency(
  link_whole: static_library('op_rows', op_sources, c_args: posix, dependencies: op_dependencies),
  link_with: static_library('op_table', 'op_table.c', dependencies: op_dependencies),
  include_directories: '.',
  dependencies: op_dependencies,
)
executable('op_dump', 'op_dump.c', dependencies: op_table)

if not get_option('f64') # the suites compute in F64
  test('without_f64', executable('without_f64', 'without_f64.c',
    c_args: '-DFIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures'),
    dependencies: op_table,
  ), timeout: 900)
  subdir_done()
endif

subdir('bench')
subdir('zoo')

if cc.get_id() == 'clang' and ' '.join(get_option('c_args')).contains('fuzzer-no-link')
  subdir('fuzz')
endif

check = dependency('check', version: '>=0.15', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

test_args = ['-D_DEFAULT_SOURCE', '-DFIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures')] + posix + only_set_args
test_args += '-DPROJECT_VERSION="@0@"'.format(meson.project_version())
if host_machine.system() == 'emscripten'
  # No threads: every object would have to be built for shared memory.
  test_system = declare_dependency(link_args: [
    '-sNODERAWFS', '-sEXIT_RUNTIME', # the computer's own files, and an exit status
    '-sWASM_BIGINT', # spares emcc a slow rewriting of the module
    '-Wl,--no-gc-sections', # wasm-ld would drop what is COLLECTED
  ])
else
  test_system = dependency('threads')
endif
test_dependencies = [with_io ? gradtape_io_dep : gradtape_dep, check, test_system]
system_kind = is_windows ? 'windows' : 'posix'
support = static_library('support', 'support.c', 'system_@0@.c'.format(system_kind), 'op_table.c', models,
  c_args: test_args,
  dependencies: test_dependencies,
)

# NAME is the program NAME_test.c. The slowest come first, so that the others run beside them.
suites = [
  'kernels',
  'loops',
  'memory',
  'ops',
  'training',
  'gradcheck_kernel',
  'gradcheck',
  'autograd',
  'accuracy',
  'replay',
  'replay_ops',
  'threads',
  'formulas',
  'norm_sweep',
  'buffer',
  'context',
  'handles',
  'tensor',
  'callbacks',
  'grad_hook',
  'optim',
  'params',
  'constant',
  'random',
  'version',
] + op_families
if with_io
  subdir('io')
endif

# The suites that are more than one file.
suite_sources = {
  'replay': files('replay/gradients.c', 'replay/graphs.c', 'replay/limits.c', 'replay/steps.c', 'replay/twins.c'),
  'replay_ops': files('replay/ops.c', 'replay/twins.c'),
  'loops': files(
    'kernels/axis.c', 'kernels/copies.c', 'kernels/losses.c', 'kernels/norms.c', 'kernels/plain.c', 'kernels/products.c', 'kernels/steps.c',
    'kernels/recurrent.c', 'kernels/windows.c',
  ),
}

# They are slow under an emulator, and most of their tests have little to do with the processor.
long_suites = ['buffer', 'gradcheck', 'gradcheck_kernel', 'memory', 'ops', 'products', 'replay', 'replay_ops']

foreach suite : suites
  program = executable(suite + '_test', suite_sources.get(suite, suite + '_test.c'),
    c_args: test_args,
    link_with: suite == 'gradcheck_kernel' ? [support, zoo] : support,
    dependencies: test_dependencies + (suite in ['ops', 'formulas', 'replay_ops'] ? [op_table] : op_dependencies),
  )
  # A search for leaks at the exit of each of this suite's tests would take most of its time; one at the end does as well.
  one_process = suite == 'ops' and get_option('b_sanitize').contains('address')
  test(suite, program, timeout: 900, env: one_process ? ['CK_FORK=no'] : [], suite: suite in long_suites ? ['long'] : [])
endforeach

if with_blis and not is_macos # whose linker has no --wrap
  # It has the library's objects, so that the linker can put its own functions between them and BLIS.
  program = executable('blis_test', 'blis_test.c',
    c_args: test_args,
    objects: libgradtape.extract_all_objects(recursive: true),
    link_with: support,
    link_args: ['-Wl,--wrap=bli_sgemm_ex', '-Wl,--wrap=bli_dgemm_ex'],
    dependencies: test_dependencies + core_dependencies,
  )
  test('blis', program, timeout: 900)
endif

if add_languages('cpp', required: false, native: false)
  foreach suite, handling : {'cpp': [], 'cpp_without_exceptions': ['-fno-exceptions']}
    program = executable(suite + '_test', 'cpp_test.cpp',
      link_with: support,
      dependencies: test_dependencies,
      cpp_args: handling, # Meson ignores cpp_eh for Emscripten
      override_options: ['cpp_std=c++17'],
    )
    test(suite, program)
  endforeach
endif
