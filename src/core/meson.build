# Each of these files uses only those before it, which .ci/audit.py checks.
core_sources += files(
  'view.c', 'node.c', 'handle.c', 'check.c', 'call.c', 'make.c', 'record.c',
  'context.c', 'scope.c', 'create.c', 'wrap.c', 'query.c', 'access.c', 'leaf.c', 'custom_op.c', 'print.c',
)
