/* Matrix products. One op, which may transpose either operand and sum along leading axes, is its own closure. */
#include "core/record.h"
#include "kernels/batch.h"
#include "kernels/matmul/batched.h"

#include <gradtape/layers.h>
#include <gradtape/shape.h>

/* ---- The op */

/* An operand, and whether the product takes its transpose. */
typedef struct {
    gt_tensor tensor;
    bool transposed;
} factor;

static factor plain(gt_tensor t) { return (factor){.tensor = t}; }
static factor flip(factor f) { return (factor){.tensor = f.tensor, .transposed = !f.transposed}; }

typedef struct {
    bool transposes_a, transposes_b;
} multiply_state;

static gt_tensor multiply(gt_context *ctx, factor a, factor b, gt_tensor bias, const node *wanted);

/* The backward pass sums the rows. A single one needs no sum, and no copy if nothing else can write to it. */
static gt_tensor bias_gradient(gt_tensor grad) {
    return rows_of(tensor_of(grad)) == 1 && is_unshared(view_of(grad)) ? gt_squeeze(grad, 0) : grad;
}

/* a b, or GT_NONE if that could be added to the input's sum, with the same bits. This spares a weight that every step
 * of a sequence uses a temporary and a pass over it: a one-sample RNN of 128 to 512 units gains 1.3 to 1.8 times. */
static gt_tensor gradient_of_input(const closure_args *args, int input, factor a, factor b) {
    gt_context *ctx = args->ctx;
    const tensor *x = tensor_of(a.tensor);
    const tensor *y = tensor_of(b.tensor);
    const int64_t depth = a.transposed ? rows_of(x) : cols_of(x);
    if (!args->sums[input] || x->rank > 2 || y->rank > 2 || depth > PRODUCT_DEPTH) {
        return multiply(ctx, a, b, GT_NONE, args->inputs[input]);
    }
    SOLVE(ctx, VARIANT_FOR(ctx, product, x->dtype), product_problem,
          {
              .out = args->sums[input],
              .a = x,
              .b = y,
              .transposes_a = a.transposed,
              .transposes_b = b.transposed,
              .accumulates = true,
          });
    return GT_NONE;
}

/* For c = a b: da = dc b^T and db = a^T dc, each transposed if its operand was. Along any axis of the batch at least
 * two of a, b and c have their own matrices, so these products have the same batch. */
static void multiply_closure(const closure_args *args, gt_tensor *grads) {
    const multiply_state *state = args->state;
    const factor a = {.tensor = args->saved[0], .transposed = state->transposes_a};
    const factor b = {.tensor = args->saved[1], .transposed = state->transposes_b};
    const factor grad = plain(args->grad);
    for (int input = 0; input < 2; input++) {
        if (!args->needed[input]) continue;
        const factor left = input == 0 ? grad : flip(a);
        const factor right = input == 0 ? flip(b) : grad;
        const bool turns = input == 0 ? a.transposed : b.transposed;
        grads[input] = gradient_of_input(args, input, turns ? flip(right) : left, turns ? flip(left) : right);
    }
    if (args->needed[2]) grads[2] = bias_gradient(args->grad);
}

static const op_definition multiply_op = {.name = "gt_multiply", .closure = multiply_closure, .adds_to_sums = true};

static gt_tensor new_product(gt_context *ctx, factor a, factor b) {
    const tensor *x = tensor_of(a.tensor);
    const tensor *y = tensor_of(b.tensor);
    gt_dims shape;
    shape.count = 0;
    if (!try_joining_batch(&shape, x) || !try_joining_batch(&shape, y)) {
        return FAIL(ctx, GT_ERROR_SHAPE, "the leading axes of %s and %s do not broadcast", SHAPE(x), SHAPE(y));
    }
    shape.at[shape.count] = a.transposed ? cols_of(x) : rows_of(x);
    shape.at[shape.count + 1] = b.transposed ? rows_of(y) : cols_of(y);
    return gt__new(ctx, x->dtype, shape.count + 2, shape.at);
}

/* The inner sizes agree. Only operands without leading axes may have a bias. If the product is the gradient of
 * `wanted`, it has that input's shape, and so is summed where the input was broadcast. */
static gt_tensor multiply(gt_context *ctx, factor a, factor b, gt_tensor bias, const node *wanted) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *x = tensor_of(a.tensor);
    const tensor *y = tensor_of(b.tensor);
    const gt_tensor result = wanted ? gt__new(ctx, x->dtype, wanted->rank, shape_of(wanted)) : new_product(ctx, a, b);
    SOLVE(ctx, VARIANT_FOR(ctx, product, x->dtype), product_problem,
          {
              .out = tensor_of(result),
              .a = x,
              .b = y,
              .bias = tensor_or_null(bias),
              .transposes_a = a.transposed,
              .transposes_b = b.transposed,
          });
    if (!records(ctx, LIST(a.tensor, b.tensor, bias))) return result;
    const multiply_state state = {.transposes_a = a.transposed, .transposes_b = b.transposed};
    return gt__record(ctx, result,
                      &(op_record){
                          .op = &multiply_op,
                          INPUTS(a.tensor, b.tensor, bias),
                          SAVED(if_tracked(b.tensor, a.tensor), if_tracked(a.tensor, b.tensor)),
                          STATE(state),
                      });
}

/* x [..., k] times one matrix, as a single product over all of x's rows. */
static gt_tensor multiply_rows(gt_context *ctx, gt_tensor x, factor b, gt_tensor bias) {
    const tensor *t = tensor_of(x);
    if (t->rank == 2) return multiply(ctx, plain(x), b, bias, NULL);
    const int last = t->rank - 1;
    const gt_tensor rows = gt_reshape(x, GT_DIMS(extent(t, 0, last), t->shape[last]));
    const gt_tensor result = multiply(ctx, plain(rows), b, bias, NULL);
    if (!ok(ctx)) return result;
    gt_dims shape = dims_of(t);
    shape.at[last] = cols_of(tensor_of(result));
    return gt_reshape(result, shape);
}

/* ---- The public functions */

static bool check_factors(gt_context *ctx, const tensor *a, const tensor *b) {
    return gt__check_real(ctx, a->dtype) && gt__check_dtype(ctx, b, a->dtype, "the second operand");
}

static gt_tensor matmul(gt_context *ctx, gt_tensor a, gt_tensor b) {
    const tensor *x = tensor_of(a);
    const tensor *y = tensor_of(b);
    if (!check_factors(ctx, x, y)) return failed(ctx);
    if (x->rank == 0 || y->rank == 0) {
        return FAIL(ctx, GT_ERROR_SHAPE, "an operand has no axes: %s x %s", SHAPE(x), SHAPE(y));
    }
    if (cols_of(x) != (y->rank == 1 ? y->shape[0] : rows_of(y))) {
        return FAIL(ctx, GT_ERROR_SHAPE, "inner sizes differ: %s x %s", SHAPE(x), SHAPE(y));
    }
    if (y->rank == 1) return gt_squeeze(multiply_rows(ctx, a, plain(gt_unsqueeze(b, 1)), GT_NONE), -1);
    if (y->rank == 2) return multiply_rows(ctx, a, plain(b), GT_NONE);
    if (x->rank == 1) return gt_squeeze(multiply(ctx, plain(gt_unsqueeze(a, 0)), plain(b), GT_NONE, NULL), -2);
    return multiply(ctx, plain(a), plain(b), GT_NONE, NULL);
}

gt_tensor gt_matmul(gt_tensor a, gt_tensor b) {
    call c;
    gt_context *ctx = ENTER(&c, a, b);
    return gt__leave(&c, ok(ctx) ? matmul(ctx, a, b) : GT_NONE);
}

static gt_tensor linear(gt_context *ctx, gt_tensor x, gt_tensor weight, gt_tensor bias) {
    const tensor *t = tensor_of(x);
    const tensor *w = tensor_of(weight);
    if (!check_factors(ctx, t, w)) return failed(ctx);
    if (t->rank == 0 || w->rank != 2 || cols_of(t) != cols_of(w)) {
        return FAIL(ctx, GT_ERROR_SHAPE, "takes x [..., in] and weight [out, in], not %s and %s", SHAPE(t), SHAPE(w));
    }
    if (!check_parameter(ctx, bias, t, 1, w->shape, "the bias")) return failed(ctx);
    return multiply_rows(ctx, x, flip(plain(weight)), bias);
}

gt_tensor gt_linear(gt_tensor x, gt_tensor weight, gt_tensor bias) {
    call c;
    gt_context *ctx = ENTER(&c, x, weight);
    return gt__leave(&c, ok(ctx) ? linear(ctx, x, weight, bias) : GT_NONE);
}
