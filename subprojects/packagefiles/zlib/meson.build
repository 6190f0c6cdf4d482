# zlib as a private static library, for POSIX systems, MinGW and Emscripten.
project('zlib', 'c', version: '1.3.1', license: 'Zlib', default_options: ['warning_level=0', 'werror=false'])

headers = include_directories('.', is_system: true)
zlib = static_library('z',
  'adler32.c', 'compress.c', 'crc32.c', 'deflate.c', 'gzclose.c', 'gzlib.c', 'gzread.c', 'gzwrite.c', 'infback.c',
  'inffast.c', 'inflate.c', 'inftrees.c', 'trees.c', 'uncompr.c', 'zutil.c',
  # Before 1.3.1, zlib would define fdopen away on macOS, and had no prototypes.
  c_args: ['-D_XOPEN_SOURCE=700', '-DHAVE_UNISTD_H', '-Dfdopen=fdopen', '-w'],
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
meson.override_dependency('zlib', declare_dependency(link_with: zlib, include_directories: headers))
