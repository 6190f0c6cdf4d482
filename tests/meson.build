models = files('models.c')
subdir('bench')

if cc.get_id() == 'clang' and ' '.join(get_option('c_args')).contains('fuzzer-no-link')
  subdir('fuzz')
endif

check = dependency('check', version: '>=0.15', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

test_args = ['-D_DEFAULT_SOURCE', '-DFIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures')] + posix
test_dependencies = [with_io ? gradtape_io_dep : gradtape_dep, check, dependency('threads')]
support = static_library('support', 'support.c', models, c_args: test_args, dependencies: test_dependencies)

suites = [
  'ops', 'training', 'kernels', 'autograd', 'edge_cases', 'accuracy', 'errors', 'core', 'threads', 'agreement', 'misuse',
]
if with_io
  suites += 'io'
  test_dependencies += [jansson, zlib, dlpack]
endif

foreach suite : suites
  sources = [suite + '_test.c'] + (suite == 'ops' ? ['op_table.c'] : [])
  program = executable(suite + '_test', sources, c_args: test_args, link_with: support, dependencies: test_dependencies)
  test(suite, program, timeout: 900)
endforeach
