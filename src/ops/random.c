/* Ops that draw from the context's stream. One that fails leaves the stream where it was. */
#include "kernels/stream.h"
#include "ops/op.h"

#include <float.h>

static bool check_number(gt_context *ctx, gt_dtype dtype, const char *what, double number, double low) {
    const double most = dtype == GT_F32 ? (double)FLT_MAX : DBL_MAX;
    return gt__check_range(ctx, what, number, fmax(low, -most), most);
}

static gt_tensor fill_whole(gt_context *ctx, gt_tensor result, double low, double high) {
    const tensor *t = tensor_of(result);
    if (!gt__check_fits(ctx, t->dtype, low) || !gt__check_range(ctx, "high - low", high - low, 1, 0x1p53) ||
        !gt__check_fits(ctx, t->dtype, high - 1))
        return failed(ctx);
    for (int64_t i = 0; i < t->count; i++)
        put_integer(t->dtype, t->data + i * size_of(t->dtype),
                    (int64_t)low + (int64_t)next_below(&ctx->random, (uint64_t)(high - low)));
    return result;
}

static gt_tensor fill_uniform(gt_context *ctx, gt_tensor result, double low, double high) {
    if (!ok(ctx)) return result;
    const tensor *t = tensor_of(result);
    if (!check_number(ctx, t->dtype, "low", low, -INFINITY) || !check_number(ctx, t->dtype, "high", high, low))
        return failed(ctx);
    if (!is_real(t->dtype)) return fill_whole(ctx, result, low, high);
    /* Rounding could reach `high` itself. */
    const double last = t->dtype == GT_F32 ? (double)nextafterf((float)high, (float)low) : nextafter(high, low);
    uint64_t state = ctx->random;
    for (int64_t i = 0; i < t->count; i++) {
        const double u = next_unit(&state), x = (1 - u) * low + u * high;
        put_real(t->dtype, t->data + i * size_of(t->dtype), x > last ? last : x < low ? low : x);
    }
    ctx->random = state;
    return result;
}

/* Marsaglia's polar method: a point in the unit disc gives two draws. */
static gt_tensor fill_normal(gt_context *ctx, gt_tensor result, double mean, double std) {
    if (!ok(ctx)) return result;
    const tensor *t = tensor_of(result);
    if (!gt__check_real(ctx, t->dtype) || !check_number(ctx, t->dtype, "mean", mean, -INFINITY) ||
        !check_number(ctx, t->dtype, "std", std, 0))
        return failed(ctx);
    for (int64_t i = 0; i < t->count;) {
        const double x = 2 * next_unit(&ctx->random) - 1, y = 2 * next_unit(&ctx->random) - 1, r = x * x + y * y;
        if (r >= 1 || r == 0) continue;
        const double factor = std * sqrt(-2 * log(r) / r);
        put_real(t->dtype, t->data + i++ * size_of(t->dtype), mean + x * factor);
        if (i < t->count) put_real(t->dtype, t->data + i++ * size_of(t->dtype), mean + y * factor);
    }
    return result;
}

gt_tensor gt_uniform(gt_context *ctx, gt_dtype dtype, gt_dims shape, double low, double high) {
    call c;
    enter(&c, __func__, ctx);
    return gt__leave(&c, fill_uniform(ctx, gt__new_checked(ctx, dtype, &shape), low, high));
}

gt_tensor gt_normal(gt_context *ctx, gt_dtype dtype, gt_dims shape, double mean, double std) {
    call c;
    enter(&c, __func__, ctx);
    return gt__leave(&c, fill_normal(ctx, gt__new_checked(ctx, dtype, &shape), mean, std));
}

typedef enum { KAIMING, XAVIER } scheme;

static gt_tensor initialize(gt_context *ctx, gt_tensor result, double gain, scheme by, bool uniform) {
    if (!ok(ctx)) return result;
    const tensor *w = tensor_of(result);
    if (w->rank < 2) gt__report(ctx, GT_ERROR_SHAPE, "takes a shape [out, in, ...], not %s", SHAPE(w));
    if (!ok(ctx) || !gt__check_real(ctx, w->dtype) || !gt__check_range(ctx, "gain", gain, 0, INFINITY))
        return failed(ctx);
    if (w->count == 0) return result;
    const double fan_in = (double)extent(w, 1, w->rank), fan_out = (double)(w->shape[0] * extent(w, 2, w->rank));
    const double std = gain / sqrt(by == KAIMING ? fan_in : (fan_in + fan_out) / 2);
    return uniform ? fill_uniform(ctx, result, -sqrt(3) * std, sqrt(3) * std) : fill_normal(ctx, result, 0, std);
}

gt_tensor gt_kaiming_uniform(gt_context *ctx, gt_dtype dtype, gt_dims shape, double gain) {
    call c;
    enter(&c, __func__, ctx);
    return gt__leave(&c, initialize(ctx, gt__new_checked(ctx, dtype, &shape), gain, KAIMING, true));
}

gt_tensor gt_kaiming_normal(gt_context *ctx, gt_dtype dtype, gt_dims shape, double gain) {
    call c;
    enter(&c, __func__, ctx);
    return gt__leave(&c, initialize(ctx, gt__new_checked(ctx, dtype, &shape), gain, KAIMING, false));
}

gt_tensor gt_xavier_uniform(gt_context *ctx, gt_dtype dtype, gt_dims shape, double gain) {
    call c;
    enter(&c, __func__, ctx);
    return gt__leave(&c, initialize(ctx, gt__new_checked(ctx, dtype, &shape), gain, XAVIER, true));
}

gt_tensor gt_xavier_normal(gt_context *ctx, gt_dtype dtype, gt_dims shape, double gain) {
    call c;
    enter(&c, __func__, ctx);
    return gt__leave(&c, initialize(ctx, gt__new_checked(ctx, dtype, &shape), gain, XAVIER, false));
}

gt_tensor gt_randperm(gt_context *ctx, int64_t count) {
    call c;
    enter(&c, __func__, ctx);
    const gt_tensor result = gt__new_checked(ctx, GT_I64, &GT_DIMS(count));
    if (!ok(ctx)) return gt__leave(&c, result);
    int64_t *order = (int64_t *)tensor_of(result)->data;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t other = next_below(&ctx->random, (uint64_t)i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
    return gt__leave(&c, result);
}

static bool check_weights(gt_context *ctx, const double *weights, int64_t classes, int64_t row, int64_t needed) {
    int64_t positive = 0;
    for (int64_t i = 0; i < classes; i++) {
        if (!gt__check_range(ctx, "a weight", weights[i], 0, DBL_MAX / (double)(2 * classes))) return false;
        positive += weights[i] > 0;
    }
    return positive >= needed ||
           REJECT(ctx, GT_ERROR_ARGUMENT, "row %" PRId64 " has %" PRId64 " weights above 0, and needs %" PRId64, row,
                  positive, needed);
}

/* tree[classes + i] is class i's weight, and each earlier entry the sum of its two children, so a draw and the removal
 * of what it drew each take log(classes) steps. */
static void draw_classes(uint64_t *state, double *tree, int64_t classes, bool replacement, int64_t *drawn,
                         int64_t count) {
    for (int64_t i = classes - 1; i >= 1; i--)
        tree[i] = tree[2 * i] + tree[2 * i + 1];
    for (int64_t draw = 0; draw < count; draw++) {
        double point = next_unit(state) * tree[1];
        int64_t i = 1;
        while (i < classes) {
            i *= 2;
            if (point >= tree[i] && tree[i + 1] > 0) point -= tree[i++];
        }
        drawn[draw] = i - classes;
        if (!replacement)
            for (tree[i] = 0; (i /= 2) >= 1;)
                tree[i] = tree[2 * i] + tree[2 * i + 1];
    }
}

static gt_tensor multinomial(gt_context *ctx, gt_tensor weights, int64_t count, bool replacement) {
    const tensor *t = tensor_of(weights);
    if (!gt__check_real(ctx, t->dtype)) return failed(ctx);
    if (t->rank != 1 && t->rank != 2) return FAIL(ctx, GT_ERROR_SHAPE, "takes weights [C] or [N, C], not %s", SHAPE(t));
    const int64_t rows = extent(t, 0, t->rank - 1), classes = t->shape[t->rank - 1];
    const gt_tensor result = gt__new(ctx, GT_I64, t->rank, (int64_t[]){rows, count} + 2 - t->rank);
    const gt_tensor wide = gt__duplicate(ctx, t, GT_F64);
    double *tree = gt__temporary(ctx, classes, 2 * sizeof *tree);
    uint64_t state = ctx->random;
    for (int64_t row = 0; ok(ctx) && row < rows; row++) {
        const double *own = (const double *)tensor_of(wide)->data + row * classes;
        if (!check_weights(ctx, own, classes, row, replacement ? 1 : max64(count, 1))) break;
        for (int64_t i = 0; i < classes; i++)
            tree[classes + i] = own[i];
        draw_classes(&state, tree, classes, replacement, (int64_t *)tensor_of(result)->data + row * count, count);
    }
    if (ok(ctx)) ctx->random = state;
    return result;
}

gt_tensor gt_multinomial(gt_tensor weights, int64_t count, bool replacement) {
    call c;
    gt_context *ctx = ENTER(&c, weights);
    return gt__leave(&c, ok(ctx) ? multinomial(ctx, weights, count, replacement) : GT_NONE);
}

static gt_tensor dropout(gt_context *ctx, gt_tensor x, double p, bool training) {
    const tensor *t = tensor_of(x);
    if (!gt__check_real(ctx, t->dtype) || !gt__check_range(ctx, "p", p, 0, 1)) return failed(ctx);
    if (!training || p == 0) return gt_contiguous(x);
    const gt_tensor mask = new_like(ctx, t, t->dtype);
    if (!ok(ctx)) return mask;
    const double factor[] = {0, p < 1 ? 1 / (1 - p) : 0};
    char *data = tensor_of(mask)->data;
    uint64_t state = ctx->random;
    for (int64_t i = 0; i < t->count; i++)
        put_real(t->dtype, data + i * size_of(t->dtype), factor[next_unit(&state) >= p]);
    const gt_tensor result = gt_mul(x, mask);
    if (ok(ctx)) ctx->random = state;
    return result;
}

gt_tensor gt_dropout(gt_tensor x, double p, bool training) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? dropout(ctx, x, p, training) : GT_NONE);
}

gt_named gt_random_state(gt_context *ctx) {
    call c;
    enter(&c, __func__, ctx);
    const gt_tensor state = ok(ctx) ? gt_wrap(ctx, GT_I64, GT_DIMS(1), &ctx->random, NULL, NULL) : GT_NONE;
    return (gt_named){.name = "random.state", .tensor = gt__leave(&c, state)};
}
