project('gradtape', 'c',
  version: '2.0.0',
  meson_version: '>=1.0',
  default_options: ['c_std=c11', 'cpp_std=c++17', 'warning_level=3', 'optimization=2', 'debug=false'],
)

# It rises whenever the ABI changes, as when a struct of options grows.
soversion = '2'

cc = meson.get_compiler('c')
is_windows = host_machine.system() == 'windows'
is_macos = host_machine.system() == 'darwin'
is_bare = host_machine.system() == 'none' # no operating system
libm = cc.find_library('m', required: false)

# These come after the flags of the user or of a parent project, and undo -ffast-math, -Ofast and their parts: the
# kernels rely on IEEE rounding, infinities and NaN. They must come before any other floating-point flag of ours.
strict_math_args = cc.get_supported_arguments(
  '-fno-fast-math', '-fdenormal-fp-math=ieee',
  '-Wno-overriding-option', '-Wno-overriding-t-option', # Clang warns that they do so
)
if get_option('c_args').contains('-Ofast') # only then, as clang-tidy refuses it
  strict_math_args += cc.get_supported_arguments('-fno-allow-store-data-races')
endif
# The x87 unit keeps extra digits, which breaks the kernels' rounding, and GCC will not mix its scalars with vectors.
if host_machine.cpu_family() == 'x86'
  strict_math_args += ['-msse2', '-mfpmath=sse']
endif

# Linking with those flags would add crtfastmath.o, which turns on flush-to-zero in any process that loads us.
# Only a later -O undoes -Ofast.
library_link_args = cc.get_supported_link_arguments('-O2', '-fno-fast-math', '-fno-unsafe-math-optimizations')
# OpenMP's workers and DLPack's deleters outlive our calls, so dlclose must not unmap their code.
if is_windows or is_macos
  resident_library_sources = files('src/base/resident_library.c')
else
  resident_library_sources = []
  library_link_args += cc.get_supported_link_arguments('-Wl,-z,nodelete')
endif
# There GCC has no hidden symbols, and dllexport would also mark the objects of the static libraries.
if is_windows and cc.get_id() == 'gcc'
  library_link_args += '-Wl,--version-script=' + meson.current_source_dir() / 'packaging/exports.map'
endif

openmp = dependency('', required: false)
if get_option('openmp').allowed()
  openmp = dependency('openmp', language: 'c', required: false)
  # Meson finds no OpenMP in a compiler whose version of it is newer than Meson's own list.
  openmp_program = '#include <omp.h>\nint main(void) { return _OPENMP + omp_get_max_threads(); }'
  if not openmp.found() and cc.links(openmp_program, args: '-fopenmp', name: 'OpenMP')
    openmp = declare_dependency(compile_args: '-fopenmp', link_args: '-fopenmp')
  endif
  get_option('openmp').require(openmp.found(), error_message: 'the compiler has no OpenMP')
endif
host_openmp = openmp # as a program of the user's has it
if openmp.found()
  symbol_prefix = cc.symbols_have_underscore_prefix() ? '_' : ''
  keep_openmp_loaded = '-Wl,-u,@0@gt__keep_openmp_loaded'.format(symbol_prefix) # see src/base/resident_openmp.c
  openmp = declare_dependency(dependencies: [openmp, is_windows ? [] : dependency('dl')], link_args: keep_openmp_loaded)
endif

forced = get_option('wrap_mode') == 'forcefallback' ? ['blis', 'dlpack'] : get_option('force_fallback_for')

# The system's BLIS also defines the standard BLAS names, and linking it would put them in place of the host's own. So
# the build takes only its header, and src/kernels/matmul/blis_loaded.c loads it privately. The wrap's has no such
# names, and is linked.
blis_header = 'blis.h'
libblis = dependency('', required: false)
if get_option('blis').allowed()
  if not is_windows
    libblis = dependency('blis', required: false, include_type: 'system', allow_fallback: forced.contains('blis'))
  endif
  # Debian and Fedora ship no blis.pc.
  if not is_windows and not libblis.found() and cc.find_library('blis', required: false).found()
    foreach header : ['blis.h', 'blis/blis.h']
      if cc.check_header(header)
        blis_header = header
        libblis = cc.find_library('blis')
        break
      endif
    endforeach
  endif
  # The wrap runs BLIS's own configure and make, which would fail only once the build is under way.
  can_build_blis = host_machine.system() == 'linux' or not (meson.is_cross_build() or is_windows)
  if not libblis.found() and (can_build_blis or get_option('blis').enabled())
    libblis = dependency('blis', required: get_option('blis'), include_type: 'system', allow_fallback: true)
  endif
endif
with_blis = libblis.found()
loads_blis = with_blis and libblis.type_name() != 'internal'
blis_is_wrapped = libblis.type_name() == 'internal' and libblis.get_variable('wrapped', default_value: 'no') == 'yes'

blis = [libblis]
blis_args = []
if loads_blis
  blis = [dependency('dl')]
  blis_file = is_macos ? 'libblis.4.dylib' : 'libblis.so.4'
  blis_folder = ''
  if libblis.type_name() == 'pkgconfig'
    blis += libblis.partial_dependency(compile_args: true, includes: true)
    blis_folder = libblis.get_variable('libdir', default_value: '')
  endif
  blis_args += ['-DBLIS_FILE="@0@"'.format(blis_file), '-DBLIS_PATH="@0@"'.format(blis_folder / blis_file)]
endif
if blis_header != 'blis.h'
  blis += declare_dependency(include_directories: include_directories('packaging/nested-blis', is_system: true))
endif

posix = ['-D_XOPEN_SOURCE=700']
if is_macos # which would then hide F_FULLFSYNC and dladdr
  posix += '-D_DARWIN_C_SOURCE'
endif
public_headers = include_directories('include')

subdir('src')
subdir('packaging')
if with_io and host_machine.system() not in ['emscripten', 'none']
  subdir('src/io/to_c')
endif

if get_option('examples').disable_auto_if(meson.is_subproject()).allowed()
  subdir('examples')
endif
if get_option('tests').disable_auto_if(meson.is_subproject()).allowed()
  subdir('tests')
endif
