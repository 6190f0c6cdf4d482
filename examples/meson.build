if is_bare # the others need an operating system
  if host_machine.cpu() == 'cortex-m4'
    subdir('cortex-m4')
  endif
  subdir_done()
endif

foreach name : ['spiral', 'custom_op', 'char_gru', 'char_transformer', 'hmc']
  executable(name, name + '.c', c_args: posix, dependencies: gradtape_dep)
endforeach

nlopt = dependency('nlopt', version: '>=2.5', method: 'pkg-config', required: false)
executable('pinn', 'pinn.c', c_args: posix + (nlopt.found() ? ['-DHAVE_NLOPT'] : []), dependencies: [gradtape_dep, nlopt])

if with_io
  pretrained = meson.current_source_dir() / 'pretrained.safetensors'
  executable('finetune', 'finetune.c',
    c_args: posix + ['-DPRETRAINED="@0@"'.format(pretrained)],
    dependencies: gradtape_io_dep,
  )
  foreach name : ['fashion_mnist', 'autoencoder']
    executable(name, name + '.c', c_args: posix, dependencies: gradtape_io_dep)
  endforeach
endif

if with_linalg
  executable('gaussian_process', 'gaussian_process.c', c_args: posix, dependencies: gradtape_linalg_dep)
endif

if add_languages('cpp', required: false, native: false)
  foreach name : ['embed', 'neural_ode']
    executable(name, name + '.cpp', dependencies: gradtape_dep, override_options: ['cpp_std=c++17'])
  endforeach
endif

mpi = dependency('mpi', language: 'c', required: false)
if mpi.found()
  executable('data_parallel', 'data_parallel.c', dependencies: [gradtape_dep, mpi])
endif

check = dependency('check', version: '>=0.15', required: false)
if check.found()
  executable('kernel_check', 'kernel_check.c', dependencies: [gradtape_dep, check])
endif

if host_machine.system() == 'emscripten'
  subdir('web')
endif
