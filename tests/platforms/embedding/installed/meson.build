# A project that finds an installed gradtape. The script adds the sources.
project('host', 'c', 'cpp', default_options: ['cpp_std=c++17'])

executable('spiral', 'spiral.c', dependencies: dependency('gradtape'))
executable('embed', 'embed.cpp', dependencies: dependency('gradtape'))
executable('files', 'files.c', dependencies: dependency('gradtape-io'))
executable('solve', 'solve.c', dependencies: dependency('gradtape-linalg'))
