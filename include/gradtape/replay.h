/* Replaying a step without its bookkeeping. docs/guide.md says when that pays.
 *
 * A plan keeps the kernels that one call of a step ran. A replay runs them again, and gives the bits that calling the
 * step again would give: in parameters, gradients, optimizers, running statistics and random draws. None of the step's
 * own C code runs, so its shapes, branches and plain numbers stay as they were, and what that code wrote to wrapped
 * memory is not written again. */
#ifndef GRADTAPE_REPLAY_H
#define GRADTAPE_REPLAY_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

typedef struct gt_plan gt_plan;

/* Calls step(user) once, with its usual effects, and keeps the work that it did. The context owns the plan, and the
 * plan keeps alive the tensors that it uses.
 *
 * The step runs in a scope of its own. Data goes in by writing to tensors that are older than the capture, and results
 * come out by gt_copy to such tensors, or through gt_grad.
 *
 * NULL on an error. It is GT_ERROR_GRAPH, once the step has run to its end, if a replay could not repeat it: if the
 * step, or a closure or hook in it, reads a value into C, takes or gives a raw pointer, sets an optimizer's rate,
 * clears an error, keeps a tensor that it made, or runs in anomaly mode. The message names the call. The step has
 * then had its effects all the same. */
GT_API gt_plan *gt_capture(gt_context *ctx, void (*step)(void *user), void *user);

/* Does that work again, on the present values of the tensors that were older than the capture. Other calls may come
 * between replays, and so may writes to wrapped memory. A check on values, such as of a label, fails as it does in the
 * step. The replay then changes no parameter and stores no gradient, but drops those that the step drops or sets.
 *
 * A plan is refused, and changes nothing, where the step would now do other work: with GT_ERROR_EXPIRED if its
 * optimizer has been freed, and with GT_ERROR_GRAPH in anomaly mode, if one of its leaves has been frozen or thawed or
 * has other hooks, or if it reads a gradient that it does not compute and that has come or gone. */
GT_API gt_status gt_replay(gt_plan *plan);

/* Ends a plan early. Accepts NULL, and works while an error stands. Using the plan afterwards is GT_ERROR_EXPIRED. */
GT_API void gt_plan_free(gt_plan *plan);

/* ---- Your own code in a replay */

typedef struct {
    /* May read values and take pointers, and reports an error with gt_fail. It runs in a scope of its own, in which
     * nothing is recorded. Of the tensors that the step has made, and of gradients, it may use only those given. */
    void (*run)(const gt_tensor *outputs, const gt_tensor *inputs, const void *state);
    const gt_tensor *outputs; /* writable; `run` may also read them. Entries of both arrays may be GT_NONE */
    int output_count;
    const gt_tensor *inputs;
    int input_count;
    const void *state; /* a plan copies it, with malloc's alignment; holds no handles that the step made */
    size_t state_size;
} gt_raw_kernel;

/* Calls kernel->run. If a step is being captured, each replay calls it too, at that place and with that replay's
 * tensors. */
GT_API gt_status gt_run_raw_kernel(gt_context *ctx, const gt_raw_kernel *kernel);

GT_END_DECLS

#endif
