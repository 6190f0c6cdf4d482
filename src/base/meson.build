core_sources += files('error.c', 'memory.c', 'tensor.c', 'threads.c')
