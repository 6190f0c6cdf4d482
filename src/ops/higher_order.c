#include "ops/higher_order.h"

#include "ops/reduce.h"

#include <gradtape/elementwise.h>
#include <gradtape/shape.h>

/* So that this list takes no op out of a static library. Each lies in the file that records its op, so it is there if
 * a pass can come to it. */
#ifdef __ELF__
#pragma weak gt__cross_entropy_closure
#pragma weak gt__softmax_closure
#pragma weak gt__logsumexp_closure
#pragma weak gt__recurrent_closure
#endif

const higher_order gt__higher_order = {
    .add = gt_add,
    .clone = gt_clone,
    .undo_broadcasting = gt__undo_broadcasting,
    .cross_entropy = gt__cross_entropy_closure,
    .softmax = gt__softmax_closure,
    .logsumexp = gt__logsumexp_closure,
    .recurrent = gt__recurrent_closure,
};
