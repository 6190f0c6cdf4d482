install_subdir('../include/gradtape',
  install_dir: get_option('includedir'),
  exclude_files: with_io ? [] : ['io.h', 'dlpack.h'],
)

pkgconfig = import('pkgconfig')
pkgconfig.generate(libgradtape, description: 'A minimal reverse-mode autograd engine', libraries: libm)
if with_io
  pkgconfig.generate(libgradtape_io, description: 'Files and DLPack for gradtape', requires: libgradtape)
endif

cmake = import('cmake')
cmake.write_basic_package_version_file(
  name: 'gradtape',
  version: meson.project_version(),
  compatibility: 'AnyNewerVersion',
)
cmake.configure_package_config_file(
  name: 'gradtape',
  input: 'gradtapeConfig.cmake.in',
  configuration: configuration_data({
    'LIBDIR': get_option('libdir'),
    'INCLUDEDIR': get_option('includedir'),
    'HAS_SHARED': get_option('default_library') == 'static' ? 'FALSE' : 'TRUE',
    'HAS_IO': with_io ? 'TRUE' : 'FALSE',
    'OPENMP': openmp.found() ? '-fopenmp' : '',
  }),
)
