executable('train', 'train.c', 'board.c',
  # With semihosting, a debugger or an emulator takes the program's output and its exit status.
  link_args: ['-T', meson.current_source_dir() / 'device.ld', '--oslib=semihost', '--crt0=semihost'],
  link_depends: 'device.ld',
  dependencies: gradtape_dep,
)
