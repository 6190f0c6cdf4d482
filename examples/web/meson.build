exports = []
foreach name : ['restart', 'step', 'loss', 'accuracy', 'map', 'points', 'point_count', 'error']
  exports += '_spiral_' + name
endforeach

# This folder of the build is the whole site: spiral.js, spiral.wasm and these.
fs = import('fs')
page = [fs.copyfile('index.html'), fs.copyfile('page.js')]

executable('spiral', 'spiral.c',
  dependencies: gradtape_dep,
  link_depends: page,
  link_args: [
    '-O2', '--no-entry', '-sENVIRONMENT=web', '-sFILESYSTEM=0', '-sSINGLE_FILE=0', '-sMODULARIZE', '-sEXPORT_NAME=loadSpiral',
    '-sEXPORTED_FUNCTIONS=' + ','.join(exports), '-sEXPORTED_RUNTIME_METHODS=UTF8ToString,HEAPF32',
  ],
)
