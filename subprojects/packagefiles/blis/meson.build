# BLIS by its own configure and make, with kernels for the building machine's family of CPUs.
project('blis', 'c', version: '0.9.0', license: 'BSD-3-Clause')

blis = import('unstable-external_project').add_project('configure', configure_options: [
  '--prefix=@PREFIX@', '--libdir=@PREFIX@/@LIBDIR@', '--includedir=@PREFIX@/@INCLUDEDIR@',
  '--disable-static', '--disable-blas',
  host_machine.cpu_family() == 'x86_64' ? 'x86_64' : 'auto',
])
meson.override_dependency('blis', blis.dependency('blis', subdir: 'blis'))
