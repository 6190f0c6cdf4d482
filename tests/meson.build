models = files('support/models.c')
test_includes = include_directories('support', 'ops')
fs = import('fs')

# Each has a folder in ops/.
op_families = ['elementwise', 'reduce', 'shape', 'index', 'products', 'norms', 'loss', 'window', 'recurrent']
op_dependencies = [gradtape_dep, libm]
if with_linalg
  op_families += 'linalg'
  op_dependencies += gradtape_linalg_dep
endif
op_sources = []
foreach family : op_families
  op_sources += files('ops' / family / 'rows.c')
endforeach
op_table = declare_dependency(
  link_whole: static_library('op_rows', op_sources, c_args: posix, include_directories: test_includes, dependencies: op_dependencies),
  link_with: static_library('op_table', 'ops/op_table.c', include_directories: test_includes, dependencies: op_dependencies),
  include_directories: test_includes,
  dependencies: op_dependencies,
)
folder_args = [
  '-DFIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures'),
  '-DOP_FAMILIES="@0@"'.format(meson.current_source_dir() / 'ops'),
]
executable('op_dump', 'ops/op_dump.c', dependencies: op_table)

if not get_option('f64') # the suites compute in F64
  test('without_f64', executable('without_f64', 'platforms/without_f64.c',
    c_args: folder_args,
    dependencies: op_table,
  ), timeout: 900)
  subdir_done()
endif

subdir('bench')
subdir('gradcheck/zoo')

if cc.get_id() == 'clang' and ' '.join(get_option('c_args')).contains('fuzzer-no-link')
  subdir('fuzz')
endif

check = dependency('check', version: '>=0.15', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

test_args = ['-D_DEFAULT_SOURCE'] + folder_args + posix + only_set_args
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
test_dependencies = [with_io ? gradtape_io_dep : gradtape_dep, check, test_system, declare_dependency(include_directories: test_includes)]
system_kind = is_windows ? 'windows' : 'posix'
support = static_library('support', 'support/support.c', 'support/plain.c', 'support/system_@0@.c'.format(system_kind), 'ops/op_table.c', models,
  c_args: test_args,
  dependencies: test_dependencies,
)

loop_sources = files('train/loops.c')
foreach family : op_families
  if fs.exists('ops' / family / 'loops.c')
    loop_sources += files('ops' / family / 'loops.c')
  endif
endforeach

# Each is the program NAME_test. The slowest come first, so that the others run beside them.
suites = {
  'kernels': 'ops/kernels_test.c',
  'loops': loop_sources,
  'ops': 'ops/ops_test.c',
  'sizes': 'ops/sizes_test.c',
  'accuracy': 'ops/accuracy_test.c',
  'formulas': 'ops/formulas_test.c',
  'norm_sweep': 'ops/norms/sweep.c',
  'slope_sweep': 'ops/elementwise/sweep.c',
  'random': 'ops/random_test.c',
}
foreach folder : ['core', 'train', 'gradcheck', 'autograd', 'replay']
  subdir(folder)
endforeach
foreach family : op_families
  suites += {family: 'ops' / family / 'corners.c'}
endforeach
if with_io
  subdir('io')
endif
if with_linalg
  subdir('ops/linalg')
endif

# They are slow under an emulator, and most of their tests have little to do with the processor.
long_suites = ['buffer', 'gradcheck', 'gradcheck_kernel', 'memory', 'ops', 'products', 'replay', 'replay_ops', 'sizes']
# They run every row of the op table.
table_suites = ['ops', 'sizes', 'formulas', 'replay_ops']

foreach suite, sources : suites
  program = executable(suite + '_test', sources,
    c_args: test_args,
    link_with: suite == 'gradcheck_kernel' ? [support, zoo] : support,
    dependencies: [test_dependencies, suite in table_suites ? op_table : op_dependencies, suite == 'threads' ? host_openmp : []],
  )
  # A search for leaks at the exit of each of these suites' tests would take most of its time; one at the end does as well.
  one_process = suite in ['ops', 'sizes'] and get_option('b_sanitize').contains('address')
  groups = (suite in long_suites ? ['long'] : []) + (suite in table_suites ? ['table'] : [])
  test(suite, program, timeout: 900, env: one_process ? ['CK_FORK=no'] : [], suite: groups)
endforeach

if with_blis and not is_macos # whose linker has no --wrap
  # It has the library's objects, so that the linker can put its own functions between them and BLIS.
  program = executable('blis_test', 'ops/products/blis.c',
    c_args: test_args + blis_optimization,
    objects: libgradtape.extract_all_objects(recursive: true),
    link_with: support,
    link_args: '-Wl,--wrap=gt__blis_multiply',
    include_directories: includes,
    dependencies: [test_dependencies, core_dependencies, dependency('dl')],
  )
  test('blis', program, timeout: 900)
endif

if add_languages('cpp', required: false, native: false)
  foreach suite, handling : {'cpp': [], 'cpp_without_exceptions': ['-fno-exceptions']}
    if handling.length() > 0 and get_option('b_sanitize') != 'none'
      continue # the same tests again would add half a minute
    endif
    program = executable(suite + '_test', 'cpp/cpp_test.cpp', 'cpp/scalar_test.cpp',
      link_with: support,
      dependencies: test_dependencies,
      cpp_args: handling, # Meson ignores cpp_eh for Emscripten
      override_options: ['cpp_std=c++17'],
    )
    test(suite, program, timeout: 900)
  endforeach

  eigen = dependency('eigen3', version: '>=3.4', method: 'pkg-config', include_type: 'system', required: false)
  program = executable('eigen_test', 'cpp/eigen_test.cpp',
    link_with: support,
    dependencies: [test_dependencies, eigen],
    cpp_args: ['-O0'] + (eigen.found() ? ['-DHAVE_EIGEN'] : []), # it would take several times as long to compile
    override_options: ['cpp_std=c++17'],
  )
  test('eigen', program, timeout: 900)
endif
