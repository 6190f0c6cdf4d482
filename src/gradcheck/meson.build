core_sources += files(
  'check.c', 'contract.c', 'evidence.c', 'integral.c', 'kernel.c', 'ladder.c', 'probe.c', 'reference.c', 'report.c', 'search.c',
  'subject.c', 'tensors.c', 'verdict.c',
)
