executable('bench', 'bench.c', 'roofs.c', models,
  c_args: posix + ['-ffp-contract=fast'],
  dependencies: gradtape_dep,
)

if with_linalg
  executable('linalg', 'linalg.c', c_args: posix, dependencies: gradtape_linalg_dep)
endif
