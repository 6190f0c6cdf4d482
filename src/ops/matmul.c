/* Matrix products. One op, with a flag to transpose either operand, is its own closure. */
#include "ops/op.h"

enum { STRIP_ROWS = 12, STRIP_COLS = 64 }; /* whole tiles of every variant */

bool gt__lay_out_batch(gt_context *ctx, const tensor *const *operands, int count, int64_t rows, int64_t cols,
                       batch_layout *batch, gt_dims *result) {
    *result = GT_NO_DIMS;
    for (int i = 0; i < count; i++)
        if (!gt__try_broadcast(result, operands[i]->rank - 2, operands[i]->shape))
            return REJECT(ctx, GT_ERROR_SHAPE, "the leading axes of %s and %s do not broadcast", SHAPE(operands[i - 1]),
                          SHAPE(operands[i]));
    batch->rank = result->count;
    for (int axis = 0; axis < batch->rank; axis++) {
        batch->shape[axis] = result->at[axis];
        for (int i = 0; i < count; i++) {
            const int own = axis - (batch->rank - (operands[i]->rank - 2));
            batch->step[i][axis] = own < 0 || operands[i]->shape[own] == 1 ? 0 : operands[i]->stride[own];
        }
    }
    result->at[result->count++] = rows;
    result->at[result->count++] = cols;
    return true;
}

/* An operand, and whether the product takes its transpose. */
typedef struct {
    gt_tensor tensor;
    bool flipped;
} factor;

static factor plain(gt_tensor t) { return (factor){t, false}; }
static factor flip(factor f) { return (factor){f.tensor, !f.flipped}; }

static gt_tensor multiply(gt_context *ctx, factor a, factor b, gt_tensor bias);

static void multiply_backward(const closure_args *args, gt_tensor *grads) {
    const bool *flipped = args->state;
    const factor a = {args->saved[0], flipped[0]}, b = {args->saved[1], flipped[1]}, grad = plain(args->grad);
    gt_context *ctx = args->ctx;
    /* grad b^T and a^T grad, each transposed if its operand was. */
    if (args->needed[0])
        grads[0] = a.flipped ? multiply(ctx, b, flip(grad), GT_NONE) : multiply(ctx, grad, flip(b), GT_NONE);
    if (args->needed[1])
        grads[1] = b.flipped ? multiply(ctx, flip(grad), a, GT_NONE) : multiply(ctx, flip(a), grad, GT_NONE);
    grads[2] = args->grad;
}

static const op_definition multiply_op = {.name = "gt_multiply", .closure = multiply_backward};

/* A deep product with a small result, such as a weight's gradient, is shared out along k: each thread then reads only
 * the rows that it wrote itself. Returns the number of layers, or 1. */
static int64_t layers_of(const gt_context *ctx, const product_job *j) {
    const product *p = &j->whole;
    const int64_t layers = parts_of(ctx, &(old_job){p->k, j->base.cost});
    return layers > 1 && !p->bias && p->k % layers == 0 && p->k >= layers * max64(p->m, p->n) ? layers : 1;
}

static void run_in_layers(gt_context *ctx, const tensor *c, product_job j, int64_t layers) {
    const gt_tensor stack = gt__new(ctx, c->dtype, 2, (int64_t[]){layers, c->count});
    if (!ok(ctx)) return;
    product *p = &j.whole;
    p->k /= layers;
    p->c = tensor_of(stack)->data;
    j.base.items = layers;
    j.batch = &(batch_layout){1, {layers}, {{p->k * p->a.col_step}, {p->k * p->b.row_step}}};
    gt__run(ctx, &kernels_for(ctx, c)->product, &j.base);
    const fold_job sum = {
        {ceil_div(c->count, FOLD_COLUMNS), (double)(layers * c->count)}, FOLD_SUM, layers, c->count, 1, p->c, c->data};
    gt__run(ctx, &kernels_for(ctx, c)->fold, &sum.base);
    gt__end_handle(stack);
}

static void run_product(gt_context *ctx, const tensor *c, product p, const batch_layout *batch) {
    const int64_t matrices = c->count / (p.m * p.n);
    /* Vectors run along c's rows, so a single column is better computed as a single row. */
    if (p.n == 1 && matrices == 1 && !p.bias)
        p = (product){.m = 1, .n = p.m, .k = p.k, .a = transposed(p.b), .b = transposed(p.a), .c = p.c, .c_step = p.m};
    product_job j = {
        .base = {matrices, (double)c->count * ((double)p.k / 5 + 1)}, .whole = p, .on_blis = gt__blis_suits(&p)};
    const int64_t layers = matrices == 1 ? layers_of(ctx, &j) : 1;
    if (layers > 1) {
        run_in_layers(ctx, c, j, layers);
        return;
    }
    if (matrices > 1) {
        j.batch = batch;
    } else if (p.n > p.m && p.n > STRIP_COLS) {
        j.strip_cols = STRIP_COLS;
        j.base.items = ceil_div(p.n, STRIP_COLS);
    } else {
        j.strip_rows = STRIP_ROWS;
        j.base.items = ceil_div(p.m, STRIP_ROWS);
    }
    gt__run(ctx, &kernels_for(ctx, c)->product, &j.base);
}

/* The inner sizes agree, and the bias is contiguous or GT_NONE. */
static gt_tensor multiply(gt_context *ctx, factor a, factor b, gt_tensor bias) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *x = tensor_of(a.tensor), *y = tensor_of(b.tensor);
    const int64_t m = x->shape[x->rank - 2 + a.flipped], k = x->shape[x->rank - 1 - a.flipped];
    const int64_t n = y->shape[y->rank - 1 - b.flipped];
    batch_layout batch;
    gt_dims shape;
    if (x->rank == 2 && y->rank == 2)
        shape.count = 2, shape.at[0] = m, shape.at[1] = n;
    else if (!gt__lay_out_batch(ctx, (const tensor *[]){x, y}, 2, m, n, &batch, &shape))
        return failed(ctx);
    const gt_tensor result = gt__new(ctx, x->dtype, shape.count, shape.at);
    if (!ok(ctx)) return result;
    const tensor *c = tensor_of(result);
    if (c->count && k)
        run_product(ctx, c,
                    (product){.m = m,
                              .n = n,
                              .k = k,
                              .a = a.flipped ? transposed(matrix_of(x)) : matrix_of(x),
                              .b = b.flipped ? transposed(matrix_of(y)) : matrix_of(y),
                              .bias = is_none(bias) ? NULL : tensor_of(bias)->data,
                              .c = c->data,
                              .c_step = n},
                    &batch);
    else if (is_none(bias))
        fill_with(ctx, c, 0);
    else
        copy_into(ctx, c, tensor_of(bias));
    if (!records(ctx, LIST(a.tensor, b.tensor, bias))) return result;
    const bool flipped[] = {a.flipped, b.flipped};
    return gt__record(ctx, result,
                      &(op_record){.op = &multiply_op,
                                   INPUTS(a.tensor, b.tensor, bias),
                                   SAVED(if_tracked(b.tensor, a.tensor), if_tracked(a.tensor, b.tensor)),
                                   STATE(flipped)});
}

/* x [..., k] times one matrix, as a single product over all of x's rows. */
static gt_tensor multiply_rows(gt_context *ctx, gt_tensor x, factor b, gt_tensor bias) {
    const tensor *t = tensor_of(x);
    const gt_tensor rows = gt_reshape(x, GT_DIMS(extent(t, 0, t->rank - 1), t->shape[t->rank - 1]));
    const gt_tensor result = multiply(ctx, plain(rows), b, bias);
    gt_dims shape = gt__dims(t->rank, t->shape);
    shape.at[t->rank - 1] = gt_shape(result).at[1];
    return gt_reshape(result, shape);
}

static bool check_factors(gt_context *ctx, const tensor *a, const tensor *b) {
    return gt__check_real(ctx, a->dtype) && gt__check_dtype(ctx, b, a->dtype, "the second operand");
}

static gt_tensor matmul(gt_context *ctx, gt_tensor a, gt_tensor b) {
    const tensor *x = tensor_of(a), *y = tensor_of(b);
    if (!check_factors(ctx, x, y)) return failed(ctx);
    if (x->rank == 0 || y->rank == 0)
        return FAIL(ctx, GT_ERROR_SHAPE, "an operand has no axes: %s x %s", SHAPE(x), SHAPE(y));
    if (x->shape[x->rank - 1] != y->shape[y->rank > 1 ? y->rank - 2 : 0])
        return FAIL(ctx, GT_ERROR_SHAPE, "inner sizes differ: %s x %s", SHAPE(x), SHAPE(y));
    if (y->rank == 1) return gt_squeeze(multiply_rows(ctx, a, plain(gt_unsqueeze(b, 1)), GT_NONE), -1);
    if (y->rank == 2 && x->rank != 2) return multiply_rows(ctx, a, plain(b), GT_NONE);
    if (x->rank == 1) return gt_squeeze(multiply(ctx, plain(gt_unsqueeze(a, 0)), plain(b), GT_NONE), -2);
    return multiply(ctx, plain(a), plain(b), GT_NONE);
}

gt_tensor gt_matmul(gt_tensor a, gt_tensor b) {
    call c;
    gt_context *ctx = ENTER(&c, a, b);
    return gt__leave(&c, ok(ctx) ? matmul(ctx, a, b) : GT_NONE);
}

static gt_tensor linear(gt_context *ctx, gt_tensor x, gt_tensor weight, gt_tensor bias) {
    if (!ok(ctx) || !check_factors(ctx, tensor_of(x), tensor_of(weight))) return failed(ctx);
    const tensor *t = tensor_of(x), *w = tensor_of(weight);
    if (t->rank == 0 || w->rank != 2 || t->shape[t->rank - 1] != w->shape[1])
        return FAIL(ctx, GT_ERROR_SHAPE, "takes x [..., in] and weight [out, in], not %s and %s", SHAPE(t), SHAPE(w));
    if (!check_parameter(ctx, bias, t, 1, w->shape, "the bias")) return failed(ctx);
    const bool bias_fits = is_none(bias) || tensor_of(bias)->contiguous;
    if (t->rank == 2 && bias_fits) return multiply(ctx, plain(x), flip(plain(weight)), bias);
    return multiply_rows(ctx, x, flip(plain(weight)), bias_fits ? bias : gt_contiguous(bias));
}

gt_tensor gt_linear(gt_tensor x, gt_tensor weight, gt_tensor bias) {
    call c;
    gt_context *ctx = ENTER(&c, x, weight);
    return gt__leave(&c, ok(ctx) ? linear(ctx, x, weight, bias) : GT_NONE);
}
