includes = [public_headers, include_directories('.')]
library_args = posix + strict_math_args + cc.get_supported_arguments(
  '-Wconversion', '-Wmissing-prototypes', '-Wshadow', '-Wstrict-prototypes', '-Wvla', '-Wformat=2',
  '-Wno-pass-failed', '-fno-math-errno', '-fno-semantic-interposition', '-fopenmp-simd', '-fno-align-jumps', '-fno-plt',
)

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma']
  instruction_sets += {'avx2': avx2, 'avx512': avx2 + ['-mavx512f', '-mavx512dq', '-mavx512vl']}
endif

# Six copies make size count: no callback runs inside a kernel, so nothing unwinds through one.
kernel_args = library_args + ['-ffp-contract=fast'] + cc.get_supported_arguments(
  '-Wdouble-promotion', '-Wno-psabi',
  '-fno-asynchronous-unwind-tables', '-fno-unwind-tables', '-fno-align-functions',
)
libmvec = cc.find_library('mvec', required: false)
core_dependencies = [blis, libm, openmp]
# glibc has all the vector functions that we use from 2.35 on.
if host_machine.cpu_family() == 'x86_64' and libmvec.found() and cc.has_function('_ZGVbN4v_erff', dependencies: [libmvec, libm])
  kernel_args += '-DHAVE_LIBMVEC'
  core_dependencies += libmvec
endif

vector_kernels = files(
  'kernels/attention.c', 'kernels/conv.c', 'kernels/copy.c', 'kernels/depthwise.c', 'kernels/fold.c', 'kernels/map.c',
  'kernels/max_pool.c', 'kernels/norm.c', 'kernels/planes.c', 'kernels/product.c', 'kernels/softmax.c',
  'kernels/step.c', 'kernels/variant.c',
)
variants = []
foreach isa, flags : instruction_sets
  foreach bits : ['32', '64']
    variants += static_library('kernels-@0@-f@1@'.format(isa, bits), vector_kernels,
      c_args: kernel_args + flags + ['-DKERNEL_ISA=' + isa, '-DKERNEL_BITS=' + bits],
      include_directories: includes,
      gnu_symbol_visibility: 'hidden',
      pic: true,
      # They rely on inlining, also inside a host's debug build.
      override_options: ['optimization=2'],
    ).extract_all_objects(recursive: false)
  endforeach
endforeach

core_sources = files(
  'kernels/blis.c', 'kernels/choose.c', 'kernels/convert.c', 'kernels/cumsum.c', 'kernels/index.c',
  'core/access.c', 'core/anomaly.c', 'core/call.c', 'core/context.c', 'core/create.c', 'core/error.c', 'core/handle.c',
  'core/leaf.c', 'core/loop.c', 'core/pool.c', 'core/print.c', 'core/run.c', 'core/scope.c', 'core/shape.c',
  'core/tape.c', 'core/tensor.c',
  'ops/argmax.c', 'ops/attention.c', 'ops/batch_norm.c', 'ops/binary.c', 'ops/compare.c', 'ops/conv.c', 'ops/copy.c',
  'ops/cumsum.c', 'ops/index.c', 'ops/join.c', 'ops/loss.c', 'ops/map.c', 'ops/matmul.c', 'ops/norm.c', 'ops/pool.c',
  'ops/random.c', 'ops/reduce.c', 'ops/softmax.c', 'ops/unary.c', 'ops/view.c', 'ops/window.c',
  'autograd/accumulate.c', 'autograd/backward.c', 'autograd/checkpoint.c', 'autograd/functional.c',
  'autograd/graphviz.c', 'autograd/visit.c',
  'optim/clip.c', 'optim/optimizer.c',
)
subdir('gradcheck')

libgradtape = library('gradtape', core_sources,
  objects: variants,
  c_args: library_args + ['-DGRADTAPE_VERSION="@0@"'.format(meson.project_version())],
  link_args: library_link_args + cc.get_supported_link_arguments('-Wl,-Bsymbolic-functions'),
  include_directories: includes,
  dependencies: core_dependencies,
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)
gradtape_dep = declare_dependency(link_with: libgradtape, include_directories: public_headers, dependencies: libm)
meson.override_dependency('gradtape', gradtape_dep)

subdir('io')
if with_io
  libgradtape_io = library('gradtape-io', io_sources,
    c_args: library_args,
    link_args: library_link_args + io_link_args,
    include_directories: includes,
    dependencies: [gradtape_dep, io_dependencies],
    gnu_symbol_visibility: 'hidden',
    version: meson.project_version(),
    soversion: soversion,
    install_rpath: '$ORIGIN',
    install: true,
  )
  gradtape_io_dep = declare_dependency(link_with: libgradtape_io, dependencies: [gradtape_dep, io_users_dependencies])
  meson.override_dependency('gradtape-io', gradtape_io_dep)
endif

subdir('linalg')
if with_linalg
  libgradtape_linalg = library('gradtape-linalg', linalg_sources,
    c_args: library_args,
    link_args: library_link_args,
    include_directories: includes,
    dependencies: [gradtape_dep, linalg_dependencies],
    gnu_symbol_visibility: 'hidden',
    version: meson.project_version(),
    soversion: soversion,
    install_rpath: '$ORIGIN',
    install: true,
  )
  gradtape_linalg_dep = declare_dependency(link_with: libgradtape_linalg, dependencies: gradtape_dep)
  meson.override_dependency('gradtape-linalg', gradtape_linalg_dep)
endif
