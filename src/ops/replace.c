/* The recorded forms of x[i] = v: a copy of x in which one slice is replaced. */
#include "kernels/elementwise/copy.h"
#include "ops/slice.h"

#include <gradtape/shape.h>

enum { WHOLE, SOURCE };

static gt_tensor replace(gt_context *ctx, gt_tensor x, gt_tensor source, const slice *part);

static void replace_closure(const closure_args *args, gt_tensor *grads) {
    const slice *part = args->state;
    if (args->needed[WHOLE]) grads[WHOLE] = replace(args->ctx, args->grad, gt_scalar_like(args->grad, 0), part);
    if (args->needed[SOURCE]) grads[SOURCE] = gt__slice(args->ctx, args->grad, part);
}

static const op_definition replace_op = {.name = "gt_slice_scatter", .closure = replace_closure};

static gt_tensor replace(gt_context *ctx, gt_tensor x, gt_tensor source, const slice *part) {
    if (!ok(ctx) || !gt__check_dtype(ctx, tensor_of(source), tensor_of(x)->dtype, "the source")) return failed(ctx);
    const gt_tensor result = gt__duplicate(ctx, tensor_of(x), tensor_of(x)->dtype);
    if (!ok(ctx)) return result;
    layout l;
    const tensor region = gt__region(tensor_of(result), part, &l);
    const tensor *values = tensor_of(source);
    if (!gt__broadcasts_to(values->rank, values->shape, region.rank, region.shape)) {
        return FAIL(ctx, GT_ERROR_SHAPE, "the source's shape %s does not broadcast to the slice's, %s", SHAPE(values),
                    SHAPE(&region));
    }
    SOLVE(ctx, gt__copy, copy_problem, {.out = &region, .x = values});
    return gt__record(ctx, result, &(op_record){.op = &replace_op, INPUTS(x, source), STATE(*part)});
}

gt_tensor gt_slice_scatter(gt_tensor x, gt_tensor source, int axis, int64_t start, int64_t end, int64_t step) {
    call c;
    gt_context *ctx = ENTER(&c, x, source);
    slice part;
    const bool valid = ok(ctx) && gt__read_range(ctx, tensor_of(x), axis, start, end, step, &part);
    return gt__leave(&c, valid ? replace(ctx, x, source, &part) : GT_NONE);
}

gt_tensor gt_select_scatter(gt_tensor x, gt_tensor source, int axis, int64_t index) {
    call c;
    gt_context *ctx = ENTER(&c, x, source);
    slice part;
    const bool valid = ok(ctx) && gt__read_entry(ctx, tensor_of(x), axis, index, &part);
    return gt__leave(&c, valid ? replace(ctx, x, source, &part) : GT_NONE);
}
