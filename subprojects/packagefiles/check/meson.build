# Check as a static library, for systems with all of POSIX 2008, timers included.
project('check', 'c', version: '0.15.2', license: 'LGPL-2.1-or-later', default_options: ['warning_level=0', 'werror=false'])

version = meson.project_version().split('.')
configure_file(input: 'src/check.h.in', output: 'check.h', configuration: {
  'CHECK_MAJOR_VERSION': version[0],
  'CHECK_MINOR_VERSION': version[1],
  'CHECK_MICRO_VERSION': version[2],
  'ENABLE_SUBUNIT': 0,
  'HAVE_FORK': 1,
})
configure_file(input: 'check_stdint.h.in', output: 'check_stdint.h', copy: true)

config = configuration_data({'ENABLE_SUBUNIT': 0})
foreach feature : [
  'DECL_ALARM', 'DECL_LOCALTIME_R', 'DECL_STRDUP', 'DECL_STRSIGNAL', 'FORK', 'GETLINE', 'GETPID', 'GETTIMEOFDAY', 'LIBRT',
  'MALLOC', 'MKSTEMP', 'PTHREAD', 'REALLOC', 'SIGACTION', 'SNPRINTF', 'STDARG_H', 'STDINT_H', 'SYS_TIME_H', 'SYS_WAIT_H',
  'UNISTD_H', 'VSNPRINTF',
]
  config.set('HAVE_' + feature, 1)
endforeach
configure_file(output: 'config.h', configuration: config)

cc = meson.get_compiler('c')
needs = [dependency('threads'), cc.find_library('m', required: false), cc.find_library('rt', required: false)]
headers = include_directories('.', is_system: true)
check = static_library('check',
  'lib/libcompat.c', 'src/check.c', 'src/check_error.c', 'src/check_list.c', 'src/check_log.c', 'src/check_msg.c',
  'src/check_pack.c', 'src/check_print.c', 'src/check_run.c', 'src/check_str.c',
  c_args: ['-D_DEFAULT_SOURCE', '-DHAVE_CONFIG_H'],
  include_directories: headers,
  dependencies: needs,
)
meson.override_dependency('check', declare_dependency(link_with: check, include_directories: headers, dependencies: needs))
