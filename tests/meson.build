models = files('models.c')
subdir('bench')
