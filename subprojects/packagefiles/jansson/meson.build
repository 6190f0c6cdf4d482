# Jansson as a private static library, for POSIX systems, Windows and Emscripten, with GCC or Clang.
project('jansson', 'c', version: '2.14', license: 'MIT', default_options: ['warning_level=0', 'werror=false'])

configure_file(input: 'src/jansson_config.h.in', output: 'jansson_config.h', configuration: {
  'var': '', # in a comment
  'json_inline': 'inline',
  'json_have_long_long': 1,
  'json_have_localeconv': 1,
  'json_have_atomic_builtins': 1,
  'json_have_sync_builtins': 1,
})

# Where the seed of its hash tables comes from. Without either, it is the time and the process's id.
config = configuration_data()
if host_machine.system() == 'windows'
  config.set('USE_WINDOWS_CRYPTOAPI', 1)
elif host_machine.system() != 'emscripten'
  config.set('USE_URANDOM', 1)
endif
foreach feature : [
  'ATOMIC_BUILTINS', 'CLOSE', 'FCNTL_H', 'GETPID', 'GETTIMEOFDAY', 'OPEN', 'READ', 'STDINT_H',
  'SYS_STAT_H', 'SYS_TIME_H', 'SYS_TYPES_H', 'UNISTD_H',
]
  config.set('HAVE_' + feature, 1)
endforeach
if host_machine.system() != 'windows'
  config.set('HAVE_SCHED_H', 1)
  config.set('HAVE_SCHED_YIELD', 1)
endif
configure_file(output: 'jansson_private_config.h', configuration: config)

headers = include_directories('.', 'src', is_system: true)
jansson = static_library('jansson',
  'src/dump.c', 'src/error.c', 'src/hashtable.c', 'src/hashtable_seed.c', 'src/load.c', 'src/memory.c',
  'src/pack_unpack.c', 'src/strbuffer.c', 'src/strconv.c', 'src/utf.c', 'src/value.c', 'src/version.c',
  c_args: ['-D_XOPEN_SOURCE=700', '-DHAVE_CONFIG_H'],
  include_directories: headers,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
meson.override_dependency('jansson', declare_dependency(link_with: jansson, include_directories: headers))
