core_sources += files('buffer.c', 'error.c', 'memory.c', 'tensor.c', 'threads.c')
core_sources += files(is_windows ? 'platform_windows.c' : 'platform_posix.c')
if keeps_openmp_loaded
  core_sources += files('resident_openmp.c')
endif
