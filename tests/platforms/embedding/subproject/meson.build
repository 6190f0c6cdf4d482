# A project that has gradtape as a subproject. The script adds the wrap and the two sources.
project('host', 'c', 'cpp', default_options: ['cpp_std=c++17'])

gradtape = dependency('gradtape', version: '>=1.0', default_options: ['openmp=disabled', 'io=disabled', 'linalg=disabled'])

test('spiral', executable('spiral', 'spiral.c', dependencies: gradtape), timeout: 300)
test('embed', executable('embed', 'embed.cpp', dependencies: gradtape), timeout: 300)
