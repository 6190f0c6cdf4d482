/* A user's op whose closure behaves well or badly. */
#ifndef TESTS_OWN_EXP_H
#define TESTS_OWN_EXP_H

#include "support.h"

typedef enum { RIGHT, NOTHING, WRONG_SHAPE, WRONG_DTYPE, NESTS, ENDS_SCOPE, FREES } conduct;

typedef struct {
    conduct conduct;
    int *releases;
    gt_scope outer;
} own_state;

static void own_backward(const gt_backward_args *args, gt_tensor *grads) {
    const own_state *state = args->state;
    switch (state->conduct) {
    case RIGHT: grads[0] = gt_mul(args->grad, gt_detach(args->saved[0])); break;
    case NOTHING: break;
    case WRONG_SHAPE: grads[0] = VECTOR(1, 2, 3); break;
    case WRONG_DTYPE: grads[0] = gt_cast(args->grad, GT_F32); break;
    case NESTS: gt_backward(args->saved[0]); break;
    case ENDS_SCOPE: gt_scope_end(state->outer); break;
    case FREES: gt_context_free(ctx); break;
    }
}

static void own_release(void *state) { ++*((own_state *)state)->releases; }

static int releases;

static inline gt_tensor own_exp(gt_tensor x, conduct how, bool higher_order) {
    const own_state state = {how, &releases, gt_scope_begin(ctx)};
    const gt_tensor y = gt_exp(x);
    return gt_record(y, &(gt_closure){"my \"exp\" & co", own_backward, &x, 1, &y, 1, &state, sizeof state, own_release,
                                      higher_order});
}

#endif
