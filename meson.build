project('gradtape', 'c',
  version: '1.0.0',
  meson_version: '>=1.0',
  default_options: ['c_std=c11', 'cpp_std=c++17', 'warning_level=3', 'optimization=2', 'debug=false'],
)

# Raised when a public struct gains a field.
soversion = '1'

cc = meson.get_compiler('c')
libm = cc.find_library('m', required: false)
openmp = dependency('openmp', language: 'c', required: get_option('openmp'))

forced = get_option('wrap_mode') == 'forcefallback' ? ['blis', 'dlpack'] : get_option('force_fallback_for')

# Debian ships no blis.pc. The header is not clean under our warnings.
blis = dependency('blis', required: false, include_type: 'system', allow_fallback: forced.contains('blis'))
if not blis.found()
  blis = cc.find_library('blis', has_headers: 'blis.h', required: false)
endif
if not blis.found()
  blis = dependency('blis', include_type: 'system', allow_fallback: true)
endif

io_option = get_option('io')
jansson = dependency('jansson', version: '>=2.10', required: io_option)
zlib = dependency('zlib', version: '>=1.2.9', required: io_option)
dlpack_found = not io_option.disabled() and not forced.contains('dlpack') and cc.has_header('dlpack/dlpack.h')
dlpack = dlpack_found ? declare_dependency() : dependency('dlpack', required: io_option)
with_io = jansson.found() and zlib.found() and dlpack.found()

posix = ['-D_XOPEN_SOURCE=700']
public_headers = include_directories('include')

subdir('src')
subdir('packaging')

if get_option('examples').disable_auto_if(meson.is_subproject()).allowed()
  subdir('examples')
endif
if get_option('tests').disable_auto_if(meson.is_subproject()).allowed()
  subdir('tests')
endif
