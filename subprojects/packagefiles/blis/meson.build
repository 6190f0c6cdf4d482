# BLIS as a private static library, by its own configure and make. Its name and its hidden symbols keep the system's BLIS
# from taking its place.
project('blis', 'c', version: '2.1', license: 'BSD-3-Clause')

cc = meson.get_compiler('c')
configuration = get_option('configuration')
if configuration == ''
  families = {'x86_64': 'x86_64', 'aarch64': 'arm64'}
  configuration = families.get(host_machine.cpu_family(), meson.is_cross_build() ? 'generic' : 'auto')
endif

built = custom_target('blis',
  output: ['libgradtape-blis.a', 'blis.h'],
  command: [
    find_program('build.sh'), meson.current_source_dir(), '@PRIVATE_DIR@', '@OUTPUT0@', '@OUTPUT1@', configuration,
    '@0@ version @1@'.format(cc.get_id(), cc.version()), cc.cmd_array(),
  ],
  env: {
    'CFLAGS': ' '.join(get_option('c_args') + ['-fno-fast-math', '-fPIC', '-fvisibility=hidden']),
    'MAKE': find_program('make').full_path(),
  },
  console: true,
  # A static gradtape needs it.
  install: true,
  install_dir: [get_option('libdir'), false],
)
meson.override_dependency('blis', declare_dependency(
  link_with: built[0],
  sources: built[1],
  include_directories: include_directories('.', is_system: true),
  dependencies: [dependency('threads'), cc.find_library('m', required: false)],
  variables: {'wrapped': 'yes'},
))
