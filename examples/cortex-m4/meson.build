# With semihosting, a debugger or an emulator takes the program's output and its exit status.
board_args = ['-T', meson.current_source_dir() / 'device.ld', '--oslib=semihost', '--crt0=semihost']

executable('train', 'train.c', 'board.c', link_args: board_args, link_depends: 'device.ld', dependencies: gradtape_dep)
executable('finetune', 'finetune.c', 'weights.c', 'board.c',
  link_args: ['-Wl,--defsym=__flash_size=192K'] + board_args,
  link_depends: 'device.ld',
  dependencies: gradtape_dep,
)
