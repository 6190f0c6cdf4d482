zoo_sources = files('kernels.c', 'zoo.c')
executable('zoo', 'measure.c', zoo_sources, dependencies: gradtape_dep)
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
