executable('bench', 'bench.c', 'costs.c', 'ops.c', 'roofs.c', 'users_models.c', 'workloads.c', models,
  c_args: posix + ['-ffp-contract=fast'],
  dependencies: gradtape_dep,
)

executable('rows', 'bench.c', 'rows.c', c_args: posix, dependencies: op_table)

if with_linalg
  executable('linalg', 'linalg.c', c_args: posix, dependencies: gradtape_linalg_dep)
endif
