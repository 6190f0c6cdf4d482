includes = [public_headers, include_directories('.')]
library_args = posix + strict_math_args + cc.get_supported_arguments(
  '-Wconversion', '-Wmissing-prototypes', '-Wshadow', '-Wstrict-prototypes', '-Wvla', '-Wformat=2',
  '-Wno-pass-failed', '-fno-math-errno', '-fno-semantic-interposition', '-fopenmp-simd', '-fno-align-jumps', '-fno-plt',
  '-Wno-enum-float-conversion', # our named constants are enums
  '-ffunction-sections', '-fdata-sections', # so that --gc-sections can drop all that a program does not call
)
saves_space = get_option('optimization') == 's'
if saves_space # with less inlined, GCC cannot see that a tile's loops agree, or that a call's scope ends with it
  library_args += cc.get_supported_arguments('-Wno-maybe-uninitialized', '-Wno-dangling-pointer')
endif
if is_bare
  library_args += '-DBARE_METAL'
endif
if not get_option('f64')
  library_args += '-DWITHOUT_F64'
endif
if is_windows and cc.get_id() == 'gcc'
  library_args += [
    '-Wa,-muse-unaligned-vector-move', # GCC spills AVX registers as if the stack were aligned for them, which it is not
    '-Wno-float-conversion', # MinGW's isnan and its like convert in branches that are not taken
  ]
endif
# A small build has debug information for a debugger's sake, or from --buildtype=minsize, and must not grow by it.
if (get_option('debug') and not saves_space) or get_option('b_sanitize') != 'none'
  library_args += '-DCHECK_INVARIANTS'
endif
# GCC clears and copies a struct with `rep`, whose start takes longer than the whole of a small op's arithmetic.
if not saves_space
  library_args += cc.get_supported_arguments(
    '-mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign',
    '-mmemcpy-strategy=vector_loop:512:noalign,libcall:-1:noalign',
  )
endif

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma']
  instruction_sets += {'avx2': avx2, 'avx512': avx2 + ['-mavx512f', '-mavx512dq', '-mavx512vl']}
endif
only_set_args = []
if get_option('instruction_sets') != 'all'
  only_set = 'baseline'
  foreach isa, macros : {'avx2': ['__AVX2__', '__FMA__'], 'avx512': ['__AVX512DQ__', '__AVX512VL__']}
    supported = isa in instruction_sets and get_option('instruction_sets') == 'native'
    foreach macro : macros
      supported = supported and cc.get_define(macro, args: '-march=native') != ''
    endforeach
    only_set = supported ? isa : only_set
  endforeach
  instruction_sets = {'baseline': instruction_sets[only_set]}
  only_set_args += '-DONLY_SET="@0@"'.format(only_set)
endif
library_args += only_set_args

# Six copies make size count: no callback runs inside a kernel, so nothing unwinds through one.
kernel_args = library_args + ['-ffp-contract=fast'] + cc.get_supported_arguments(
  '-Wdouble-promotion', '-Wno-psabi',
  '-fno-asynchronous-unwind-tables', '-fno-unwind-tables', '-fno-align-functions',
)
core_dependencies = [blis, libm, openmp]
# glibc has all the vector functions that we use from 2.35 on. musl-gcc finds glibc's library too, but cannot use it.
may_have_libmvec = host_machine.cpu_family() == 'x86_64' and cc.has_header_symbol('math.h', '__GLIBC__')
libmvec = may_have_libmvec ? cc.find_library('mvec', required: false) : dependency('', required: false)
has_one_lane = get_option('c_args').contains('-DONE_LANE') # for which it has no functions
if libmvec.found() and not has_one_lane and cc.has_function('_ZGVbN4v_erff', dependencies: [libmvec, libm])
  kernel_args += '-DHAVE_LIBMVEC'
  # Given -lmvec in gradtape.pc, Meson's prefer_static would take libmvec.a, which fits only a static C library.
  core_dependencies += declare_dependency(link_args: '-Wl,-lmvec')
endif

# Each folder adds its files. Those of `vector_kernels` are compiled once for each dtype and instruction set.
core_sources = []
vector_kernels = []
foreach folder : ['base', 'kernels', 'tape', 'core', 'ops', 'autograd', 'gradcheck', 'train/optim', 'train/params', 'replay']
  subdir(folder)
endforeach

is_pic = get_option('b_staticpic') or get_option('default_library') != 'static'
variants = []
foreach isa, flags : instruction_sets
  foreach bits : ['32', '64']
    sources = bits == '32' or get_option('f64') ? vector_kernels : vector_kernels_in_doubles
    naming = ['-DKERNEL_ISA=' + isa, '-DKERNEL_BITS=' + bits] + (variants.length() == 0 ? ['-DFIRST_VARIANT'] : [])
    variants += static_library('kernels-@0@-f@1@'.format(isa, bits), sources,
      c_args: kernel_args + flags + naming,
      include_directories: includes,
      gnu_symbol_visibility: 'hidden',
      pic: is_pic,
      # They rely on inlining, also inside a host's debug build. Coverage is that of the set that every CPU runs.
      override_options: ['optimization=' + (saves_space ? 's' : '2')] + (isa == 'baseline' ? [] : ['b_coverage=false']),
    ).extract_all_objects(recursive: false)
  endforeach
endforeach

# GCC at -O0 would emit the unused static functions of blis.h, which need BLIS to be linked.
blis_optimization = '-O2'
blis_calls = []
if with_blis
  blis_calls = static_library('blis-calls', blis_sources,
    c_args: library_args + blis_args + blis_optimization,
    include_directories: includes,
    dependencies: blis,
    gnu_symbol_visibility: 'hidden',
    pic: is_pic,
  ).extract_all_objects(recursive: false)
endif

libgradtape = library('gradtape', core_sources, resident_library_sources,
  objects: [variants, blis_calls],
  # GCC would load a pair of pointers as a vector just after storing them singly, which stalls the processor.
  c_args: library_args + cc.get_supported_arguments('-fno-tree-slp-vectorize'),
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

own_folder = is_macos ? '@loader_path' : '$ORIGIN'

subdir('io')
if with_io
  libgradtape_io = library('gradtape-io', io_sources, resident_library_sources,
    c_args: library_args,
    link_args: library_link_args + io_link_args,
    include_directories: includes,
    dependencies: [gradtape_dep, io_dependencies],
    gnu_symbol_visibility: 'hidden',
    version: meson.project_version(),
    soversion: soversion,
    install_rpath: own_folder,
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
    install_rpath: own_folder,
    install: true,
  )
  gradtape_linalg_dep = declare_dependency(link_with: libgradtape_linalg, dependencies: gradtape_dep)
  meson.override_dependency('gradtape-linalg', gradtape_linalg_dep)
endif
