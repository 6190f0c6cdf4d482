#include "kernels/kernels.h"
#include "kernels/map_loop.h"
