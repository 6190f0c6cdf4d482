zoo_sources = files('elements.c', 'kernels.c', 'zoo.c')
# Counting these kernels' lines would take most of a coverage run's time.
zoo = static_library('zoo_kernels', zoo_sources, dependencies: gradtape_dep, override_options: ['b_coverage=false'])
executable('zoo', 'measure.c', link_with: zoo, dependencies: gradtape_dep)
executable('zoo_f64', 'measure.c', zoo_sources, c_args: '-DZOO_F64', dependencies: gradtape_dep, build_by_default: false)

# For tests/oracle/gradcheck_zoo.py.
foreach precision, arguments : {'f32': [], 'f64': ['-DZOO_F64']}
  shared_module('zoo_' + precision, zoo_sources,
    c_args: arguments,
    include_directories: public_headers,
    dependencies: libm,
    build_by_default: false,
  )
endforeach
