/* Products of a Jacobian or a Hessian with vectors, from two backward passes. */
#include "autograd/backward.h"
#include "autograd/walk.h"

#include <gradtape/autograd.h>
#include <gradtape/elementwise.h>
#include <gradtape/shape.h>
#include <math.h>

/* The first pass takes `output`, with `seed`, back to `inputs`. The second takes those gradients, with `vectors` as
 * their seeds, back to `targets`. */
typedef struct {
    gt_tensor output, seed;
    const gt_tensor *inputs, *vectors;
    int count;
    const gt_tensor *targets;
    int target_count;
    unsigned flags;
} two_passes;

/* A pass starts from one output, so tensors of any shapes and dtypes are joined into one vector. */
static gt_tensor as_one_vector(gt_context *ctx, const gt_tensor *tensors, int count) {
    if (count == 1) return tensors[0];
    gt_tensor *flat = gt__temporary(ctx, count, sizeof *flat);
    if (!flat) return failed(ctx);
    for (int i = 0; i < count; i++) {
        flat[i] = gt_cast(gt_flatten(tensors[i], 0, -1), GT_F64);
    }
    return gt_cat(flat, count, 0);
}

static bool check_vectors(gt_context *ctx, const gt_tensor *vectors, const gt_tensor *grads, int count) {
    if (!gt__check_each(ctx, vectors, count, "vectors")) return false;
    for (int i = 0; i < count; i++) {
        const tensor *like = tensor_of(grads[i]);
        if (!gt__check_like(ctx, tensor_of(vectors[i]), like->dtype, like->rank, like->shape, "a vector")) return false;
    }
    return true;
}

static void differentiate_twice(gt_context *ctx, const two_passes *t, gt_tensor *results) {
    if (!ok(ctx) || !gt__check_range(ctx, "the count", t->count, 1, INFINITY) || !gt__root(ctx, t->output)) return;
    gt_tensor *grads = gt__temporary(ctx, t->count, sizeof *grads);
    gt__gradients(ctx, t->output, t->seed, t->inputs, t->count, grads, t->flags | GT_CREATE_GRAPH);
    if (!ok(ctx) || !check_vectors(ctx, t->vectors, grads, t->count)) return;
    scope recorded;
    open_scope(ctx, &recorded, true);
    const gt_tensor output = escape(&recorded, as_one_vector(ctx, grads, t->count));
    const gt_tensor seed = escape(&recorded, as_one_vector(ctx, t->vectors, t->count));
    close_scope(ctx, &recorded);
    gt__gradients(ctx, output, seed, t->targets, t->target_count, results,
                  t->flags | GT_RETAIN_GRAPH | GT_ALLOW_UNUSED);
}

/* cos(0), cos(1), ..., of which no simple sum cancels. Zeros would not show a closure what the output depends on,
 * which gt_eigh and gt_svd must know at repeated values. */
static gt_tensor generic_seed(gt_context *ctx, const tensor *y) {
    const gt_tensor places = gt_arange(ctx, y->dtype, 0, (double)y->count, 1);
    return gt_reshape(gt_cos(places), gt__dims(y->rank, y->shape));
}

/* The gradient J^T u is linear in the seed u, so its own gradient for u, seeded with v, is J v. */
static gt_tensor jvp(gt_context *ctx, gt_tensor output, const gt_tensor *inputs, const gt_tensor *tangents, int count,
                     unsigned flags) {
    const tensor *y = tensor_of(output);
    const gt_tensor u = gt_require_grad(generic_seed(ctx, y));
    const two_passes passes = {
        .output = output,
        .seed = u,
        .inputs = inputs,
        .vectors = tangents,
        .count = count,
        .targets = &u,
        .target_count = 1,
        .flags = flags,
    };
    gt_tensor product = GT_NONE;
    differentiate_twice(ctx, &passes, &product);
    return product;
}

gt_tensor gt_jvp(gt_tensor output, const gt_tensor *inputs, const gt_tensor *tangents, int count, unsigned flags) {
    call c;
    gt_context *ctx = enter(&c, __func__, context_of_graph(output, inputs, count));
    return gt__leave(&c, gt__check(ctx, output) ? jvp(ctx, output, inputs, tangents, count, flags) : GT_NONE);
}

gt_status gt_hvp(gt_tensor output, const gt_tensor *inputs, const gt_tensor *vectors, int count, gt_tensor *products,
                 unsigned flags) {
    call c;
    gt_context *ctx = enter(&c, __func__, context_of_graph(output, inputs, count));
    const two_passes passes = {
        .output = output,
        .inputs = inputs,
        .vectors = vectors,
        .count = count,
        .targets = inputs,
        .target_count = count,
        .flags = flags,
    };
    if (gt__check(ctx, output)) differentiate_twice(ctx, &passes, products);
    return gt__leave_with(&c, products, count);
}
