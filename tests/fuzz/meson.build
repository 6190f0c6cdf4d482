# The script `run` builds and runs these.
api_sources = []
foreach family : op_families
  api_sources += '../ops' / family / 'fuzz.c'
endforeach

foreach target : with_io ? ['api', 'idx', 'npy', 'npz', 'safetensors'] : ['api']
  executable('fuzz_' + target, [target + '.c'] + (target == 'api' ? api_sources : ['parser.c']),
    c_args: posix,
    link_args: '-fsanitize=fuzzer',
    dependencies: [with_io ? gradtape_io_dep : gradtape_dep, target == 'api' ? op_table : zlib],
  )
endforeach
