project('gradtape', 'c',
  version: '1.0.0',
  meson_version: '>=1.0',
  default_options: ['c_std=c11', 'cpp_std=c++17', 'warning_level=3', 'optimization=2', 'debug=false'],
)

# Released structs are frozen, so this never changes.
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
