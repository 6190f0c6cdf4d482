/* All of the core library. The library gradtape-io has <gradtape/io.h>, <gradtape/params_io.h> and <gradtape/dlpack.h>,
 * and gradtape-linalg has <gradtape/linalg.h>. C++ programs may include <gradtape/gradtape.hpp> instead. */
#ifndef GRADTAPE_GRADTAPE_H
#define GRADTAPE_GRADTAPE_H

#include <gradtape/autograd.h>
#include <gradtape/constant.h>
#include <gradtape/context.h>
#include <gradtape/elementwise.h>
#include <gradtape/gradcheck.h>
#include <gradtape/index.h>
#include <gradtape/layers.h>
#include <gradtape/loss.h>
#include <gradtape/norm.h>
#include <gradtape/optim.h>
#include <gradtape/params.h>
#include <gradtape/random.h>
#include <gradtape/recurrent.h>
#include <gradtape/reduce.h>
#include <gradtape/replay.h>
#include <gradtape/scope.h>
#include <gradtape/shape.h>
#include <gradtape/tensor.h>
#include <gradtape/version.h>
#include <gradtape/window.h>

#endif
