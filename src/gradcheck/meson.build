core_sources += files('gradcheck.c')
