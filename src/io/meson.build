io_option = get_option('io')
jansson = dependency('jansson', version: '>=2.10', required: io_option)
zlib = dependency('zlib', version: '>=1.2.9', required: io_option)
dlpack_found = not io_option.disabled() and not forced.contains('dlpack') and cc.has_header('dlpack/dlpack.h')
dlpack = dlpack_found ? declare_dependency() : dependency('dlpack', required: io_option)
with_io = jansson.found() and zlib.found() and dlpack.found()

disk_sources = files('file.c', is_windows ? 'file_windows.c' : 'file_posix.c')
io_sources = disk_sources + files(
  'archive.c', 'dlpack_export.c', 'dlpack_import.c', 'elements.c', 'gzip.c', 'idx.c', 'medium.c', 'npy.c',
  'npy_header.c', 'npz.c', 'params_load.c', 'params_npz.c', 'params_save.c', 'safetensors_read.c', 'safetensors_write.c',
  'checkpoint.c', 'checksum.c', 'name_filter.c', 'signature.c',
)
io_sources += files('memory.c', 'params_disk.c', 'params_memory.c', 'safetensors_disk.c', 'safetensors_memory.c')
io_dependencies = [jansson, zlib, dlpack]
io_link_args = []
io_users_dependencies = []

# Debian has no static libzip. So that a program which reads no .npz still links with -static, gradtape-io.pc must not
# name libzip. It would if libzip were among io_dependencies.
libzip = dependency('', required: false)
npz_option = get_option('npz')
if get_option('prefer_static') and npz_option == 'auto' and not cc.find_library('zip', static: true, required: false).found()
  npz_option = 'disabled'
endif
if with_io and npz_option != 'disabled'
  libzip = dependency('libzip', version: '>=1.5', method: 'pkg-config', required: npz_option == 'enabled')
endif
if libzip.found()
  # Like pkg-config, name none of the system's folders: they would come before those of another toolchain, and break it.
  is_in_system = libzip.get_variable('includedir') == '/usr/include'
  zip_args = is_in_system ? [] : ['-I' + libzip.get_variable('includedir')]
  zip_link_args = (is_in_system ? [] : ['-L' + libzip.get_variable('libdir')]) + ['-lzip']
  zip_program = '#include <zip.h>\nint main(void) { return !zip_libzip_version(); }'
  if not cc.links(zip_program, args: zip_args + zip_link_args, name: 'libzip')
    assert(npz_option != 'enabled', 'this compiler cannot use the libzip that pkg-config found')
    libzip = dependency('', required: false)
  endif
endif
if libzip.found()
  io_sources += files('npz_libzip.c')
  io_dependencies += declare_dependency(compile_args: zip_args)
  io_link_args += zip_link_args
  if get_option('default_library') != 'shared'
    io_users_dependencies += libzip
  endif
else
  io_sources += files('npz_absent.c')
endif

# For tests of a build without libzip, and of a malloc that fails.
npz_absent_sources = disk_sources + files('archive.c', 'elements.c', 'medium.c', 'npz.c', 'npz_absent.c')
dlpack_export_source = files('dlpack_export.c')
