core_sources += files(
  'arrays.c', 'kernel.c', 'reference.c', 'report.c', 'tensors.c',
  'numeric/check.c', 'numeric/checker.c', 'numeric/confirm.c', 'numeric/contract.c', 'numeric/evaluate.c',
  'numeric/evidence.c', 'numeric/extent.c', 'numeric/findings.c', 'numeric/fit.c', 'numeric/integral.c',
  'numeric/noise.c', 'numeric/probe.c', 'numeric/search.c', 'numeric/second_point.c', 'numeric/slopes.c',
  'numeric/statistics.c', 'numeric/steps.c', 'numeric/subject.c',
)
