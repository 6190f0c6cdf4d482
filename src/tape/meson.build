core_sources += files('node.c', 'pages.c', 'saved.c')
