/* Replaying a step without its bookkeeping. docs/replay.md says when that pays.
 *
 * A plan keeps a step, and the kernels that one call of it ran. A replay runs those again, and gives the bits that
 * calling the step would: in parameters, gradients, optimizers, running statistics and random draws. Whenever it is in
 * doubt, it calls the step. */
#ifndef GRADTAPE_REPLAY_H
#define GRADTAPE_REPLAY_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

typedef struct gt_plan gt_plan;

/* Calls step(user) once, with its usual effects, and keeps the work that it did. The context owns the plan.
 *
 * The step runs in a scope of its own. Data goes in by writing to tensors that are older than the capture, and results
 * come out by gt_copy to such tensors, or through gt_grad.
 *
 * NULL on an error. It is GT_ERROR_GRAPH, once the step has run to its end, if a replay could not repeat it: if the
 * step, or a closure or hook in it, reads a value into C, takes or gives a raw pointer, sets an optimizer's rate,
 * clears an error or keeps a tensor that it made. The message names the call. The step has then had its effects all
 * the same. */
GT_API gt_plan *gt_capture(gt_context *ctx, void (*step)(void *user), void *user);

/* Does what step(user) would. Other calls may come between replays, and so may writes to wrapped memory. A replay that
 * fails leaves what the failed step would have left.
 *
 * It calls the step if `user` is another pointer, or if anything that the step used has changed other than in its
 * values: a handle, a leaf, a hook, a set, an optimizer, the presence of a gradient, or a mode. It plans again if that
 * lasts. So `user` is needed each time, and the step's handles must stay valid.
 *
 * It cannot see the step's own C code, so it also calls the step to check: in the first replay, and then after 4, 16,
 * 64 and so on more, up to every 4,096. If a plain number, a shape or a choice of tensors has changed, that is
 * GT_ERROR_GRAPH, after the step has had its effects, and later replays always call the step. Between two checks such a
 * change goes unseen. */
GT_API gt_status gt_replay(gt_plan *plan, void *user);

/* For bindings to other languages: makes the plan the owner of the step's `user`, which its replays then take in place
 * of the one that they are given. `release` is called exactly once: when the plan ends, or before a failed call
 * returns. */
GT_API gt_status gt_plan_own(gt_plan *plan, void *user, void (*release)(void *user));

/* Ends a plan early. Accepts NULL, and works while an error stands. Using the plan afterwards is GT_ERROR_EXPIRED. */
GT_API void gt_plan_free(gt_plan *plan);

/* ---- Your own code in a replay */

typedef struct {
    /* May read values and take pointers, which are valid until it returns and so cost the tape nothing. It reports an
     * error with gt_fail. It runs in a scope of its own, in which nothing is recorded. Of the tensors that the step has
     * made, it may use only those given. */
    void (*run)(const gt_tensor *outputs, const gt_tensor *inputs, const void *state);
    const gt_tensor *outputs; /* writable; `run` may also read them. Entries of both arrays may be GT_NONE */
    int output_count;
    const gt_tensor *inputs;
    int input_count;
    /* Holds no handles of the step. A plan copies it, with malloc's alignment, and its checks compare the bytes, so
     * zero a struct's padding with memset. If the first check finds other bytes, replays always call the step. */
    const void *state;
    size_t state_size;
} gt_raw_kernel;

/* Calls kernel->run. If a step is being captured, each replay calls it too, at that place and with that replay's
 * tensors. */
GT_API gt_status gt_run_raw_kernel(gt_context *ctx, const gt_raw_kernel *kernel);

GT_END_DECLS

#endif
