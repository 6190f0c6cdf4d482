# Each of these files uses only those before it, which .ci/audit.py checks.
core_sources += files(
  'handle.c', 'copies.c', 'check.c', 'call.c', 'make.c', 'record.c',
  'context.c', 'scope.c', 'create.c', 'wrap.c', 'query.c', 'access.c', 'custom_op.c', 'print.c',
)
