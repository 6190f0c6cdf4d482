# Check as a static library, for POSIX systems, Windows and Emscripten.
project('check', 'c', version: '0.15.2', license: 'LGPL-2.1-or-later', default_options: ['warning_level=0', 'werror=false'])

# Without fork, all tests run in one process and none can time out.
can_fork = host_machine.system() not in ['windows', 'emscripten']

version = meson.project_version().split('.')
configure_file(input: 'src/check.h.in', output: 'check.h', configuration: {
  'CHECK_MAJOR_VERSION': version[0],
  'CHECK_MINOR_VERSION': version[1],
  'CHECK_MICRO_VERSION': version[2],
  'ENABLE_SUBUNIT': 0,
  'HAVE_FORK': can_fork.to_int(),
})
configure_file(input: 'check_stdint.h.in', output: 'check_stdint.h', copy: true)

cc = meson.get_compiler('c')
sources = []
needs = [cc.find_library('m', required: false)]
config = configuration_data({'ENABLE_SUBUNIT': 0})
features = [
  'DECL_ALARM', 'DECL_LOCALTIME_R', 'DECL_STRDUP', 'DECL_STRSIGNAL', 'GETPID', 'GETTIMEOFDAY', 'MALLOC', 'REALLOC',
  'SNPRINTF', 'STDARG_H', 'STDINT_H', 'SYS_TIME_H', 'UNISTD_H', 'VSNPRINTF',
]
if can_fork
  features += ['FORK', 'PTHREAD', 'SIGACTION', 'SYS_WAIT_H']
  needs += [dependency('threads'), cc.find_library('rt', required: false)]
endif
if host_machine.system() == 'darwin' # which has no POSIX timers
  sources += ['lib/timer_create.c', 'lib/timer_delete.c', 'lib/timer_settime.c']
  config.set('timer_t', 'int')
  config.set('STRUCT_ITIMERSPEC_DEFINITION_MISSING', 1)
elif can_fork
  features += 'LIBRT'
endif
if host_machine.system() == 'windows'
  # Check's own clock stands still. Under another name, it does not replace that of the program.
  sources += ['lib/clock_gettime.c', 'lib/getline.c']
  config.set('clock_gettime', 'check_clock_gettime')
  config.set('timer_t', 'int')
  config.set('_POSIX_THREAD_SAFE_FUNCTIONS', '200112L') # for localtime_r
else
  features += ['GETLINE', 'MKSTEMP']
endif
foreach feature : features
  config.set('HAVE_' + feature, 1)
endforeach
configure_file(output: 'config.h', configuration: config)

headers = include_directories('.', is_system: true)
check = static_library('check',
  'lib/libcompat.c', 'src/check.c', 'src/check_error.c', 'src/check_list.c', 'src/check_log.c', 'src/check_msg.c',
  'src/check_pack.c', 'src/check_print.c', 'src/check_run.c', 'src/check_str.c', sources,
  c_args: ['-D_DEFAULT_SOURCE', '-DHAVE_CONFIG_H'],
  include_directories: headers,
  dependencies: needs,
)
meson.override_dependency('check', declare_dependency(link_with: check, include_directories: headers, dependencies: needs))
