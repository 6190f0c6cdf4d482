io_option = get_option('io')
jansson = dependency('jansson', version: '>=2.10', required: io_option)
zlib = dependency('zlib', version: '>=1.2.9', required: io_option)
dlpack_found = not io_option.disabled() and not forced.contains('dlpack') and cc.has_header('dlpack/dlpack.h')
dlpack = dlpack_found ? declare_dependency() : dependency('dlpack', required: io_option)
with_io = jansson.found() and zlib.found() and dlpack.found()

io_sources = files(
  'archive.c', 'dlpack.c', 'elements.c', 'file.c', 'idx.c', 'npy.c', 'safetensors_read.c', 'safetensors_write.c',
)
io_dependencies = [jansson, zlib, dlpack]
