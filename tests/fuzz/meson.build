# The script `run` builds and runs these.
foreach target : with_io ? ['api', 'idx', 'npy', 'safetensors'] : ['api']
  executable('fuzz_' + target, [target + '.c'] + (target == 'api' ? [] : ['parser.c']),
    c_args: posix,
    link_args: '-fsanitize=fuzzer',
    dependencies: with_io ? gradtape_io_dep : gradtape_dep,
  )
endforeach
