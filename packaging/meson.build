install_subdir('../include/gradtape',
  install_dir: get_option('includedir'),
  exclude_files: (with_io ? [] : ['io.h', 'params_io.h', 'dlpack.h']) + (with_linalg ? [] : ['linalg.h']),
)

pkgconfig = import('pkgconfig')
pkgconfig.generate(libgradtape,
  description: 'A minimal reverse-mode autograd engine',
  libraries: libm,
  # A static BLIS needs libm after it, and Meson would drop a second -lm.
  libraries_private: blis_is_wrapped ? ['-lgradtape-blis', '-Wl,-lm'] : [],
)
if with_io
  pkgconfig.generate(libgradtape_io, description: 'Files and DLPack for gradtape', requires: libgradtape)
endif
if with_linalg
  pkgconfig.generate(libgradtape_linalg,
    description: 'Linear algebra for gradtape',
    requires: libgradtape,
    libraries_private: [lapack, static_lapack_args],
  )
endif

cmake = import('cmake')
# Meson takes this file's template from CMake. Without it, find_package works but cannot be asked for a version.
if find_program('cmake', required: false).found()
  cmake.write_basic_package_version_file(
    name: 'gradtape',
    version: meson.project_version(),
    compatibility: 'SameMajorVersion',
  )
endif

# Those that came from a wrap are inside libgradtape-io.a.
io_needs = libzip.found() ? ['zip'] : []
foreach name, needed : {'jansson': jansson, 'z': zlib}
  if needed.type_name() != 'internal'
    io_needs += name
  endif
endforeach
static_flags = openmp.found() ? ['-fopenmp', keep_openmp_loaded] : []
if openmp.found() or loads_blis
  static_flags += '${CMAKE_DL_LIBS}'
endif
cmake.configure_package_config_file(
  name: 'gradtape',
  input: 'gradtapeConfig.cmake.in',
  configuration: configuration_data({
    'SOVERSION': soversion,
    'BINDIR': get_option('bindir'),
    'LIBDIR': get_option('libdir'),
    'INCLUDEDIR': get_option('includedir'),
    'HAS_SHARED': get_option('default_library') == 'static' ? 'FALSE' : 'TRUE',
    'HAS_STATIC': get_option('default_library') == 'shared' ? 'FALSE' : 'TRUE',
    'BLIS': blis_is_wrapped ? 'gradtape-blis' : '',
    'IO_NEEDS': ' '.join(io_needs),
    'HAS_IO': with_io ? 'TRUE' : 'FALSE',
    'HAS_LINALG': with_linalg ? 'TRUE' : 'FALSE',
    'STATIC_FLAGS': ' '.join(static_flags),
  }),
)
