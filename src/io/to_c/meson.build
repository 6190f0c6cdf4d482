gradtape_to_c = executable('gradtape-to-c', 'main.c', 'model.c', 'source.c',
  c_args: library_args,
  objects: libgradtape_io.extract_all_objects(recursive: false),
  link_args: io_link_args,
  include_directories: includes,
  dependencies: [gradtape_dep, io_dependencies],
  install_rpath: own_folder / '..' / get_option('libdir'),
  install: true,
)
# A cross build needs the one that is installed on the machine that builds.
if not meson.is_cross_build()
  meson.override_find_program('gradtape-to-c', gradtape_to_c)
endif
