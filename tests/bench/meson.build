executable('bench', 'bench.c', 'roofs.c', models,
  c_args: posix + ['-ffp-contract=fast'],
  dependencies: gradtape_dep,
)
