core_sources += files('buffer.c', 'error.c', 'memory.c', 'tensor.c', 'threads.c')
if is_windows
  core_sources += files('platform_windows.c')
elif is_bare
  core_sources += files('platform_bare.c')
else
  core_sources += files('platform_posix.c')
endif
if keeps_openmp_loaded
  core_sources += files('resident_openmp.c')
endif
