workloads = files('bench.c', 'derivatives.c', 'ops.c', 'programs.c', 'tiny_models.c', 'training.c', 'users_models.c') + models
executable('bench', 'costs.c', 'roofs.c', 'workloads.c', workloads,
  c_args: posix + ['-ffp-contract=fast'],
  include_directories: test_includes,
  dependencies: gradtape_dep,
)

by_hand = static_library('by_hand', 'by_hand.c',
  c_args: ['-O3', '-ffast-math', '-ffp-contract=fast', '-fopenmp-simd']
    + (meson.is_cross_build() ? [] : cc.get_supported_arguments('-march=native', '-mprefer-vector-width=512')),
  include_directories: [public_headers, test_includes],
  build_by_default: false,
)
executable('replay', 'replay.c', workloads,
  c_args: posix,
  link_with: by_hand,
  include_directories: test_includes,
  dependencies: gradtape_dep,
  build_by_default: false,
)

if add_languages('cpp', required: false, native: false)
  executable('templates', 'bench.c', 'templates.cpp',
    c_args: posix,
    include_directories: test_includes,
    dependencies: gradtape_dep,
    override_options: ['cpp_std=c++17'],
    build_by_default: false,
  )
endif

executable('rows', 'bench.c', 'rows.c', c_args: posix, dependencies: op_table)

if with_linalg
  executable('linalg', 'linalg.c', c_args: posix, dependencies: gradtape_linalg_dep)
endif
