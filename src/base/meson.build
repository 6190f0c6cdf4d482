core_sources += files('error.c', 'memory.c', 'tensor.c', 'threads.c')
if openmp.found()
  core_sources += files('resident.c')
endif
