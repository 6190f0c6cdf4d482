# Builds the libraries that the file `wanted` names for a target, with a pkg-config file for each. See ../common.
project('libraries', 'c', default_options: ['optimization=1', 'debug=false'])

# By subproject: its archive, and its folders of headers.
layouts = {
  'check': ['libcheck.a', ['.']],
  'jansson': ['libjansson.a', ['.', 'src']],
  'zlib': ['libz.a', ['.']],
  'dlpack': ['', ['include']],
}
foreach name : import('fs').read('wanted').split()
  subproject(name)
  built = meson.current_build_dir() / 'subprojects' / name
  archive = layouts[name][0]
  flags = []
  foreach folder : layouts[name][1]
    flags += ['-isystem' + built / folder, '-isystem' + meson.current_source_dir() / 'subprojects' / name / folder]
  endforeach
  configure_file(input: 'library.pc.in', output: name + '.pc', configuration: {
    'name': name,
    'version': dependency(name).version(),
    'cflags': ' '.join(flags),
    'libs': archive == '' ? '' : built / archive + ' -lm',
  })
endforeach
