#include "kernels/random/random.h"

#include "kernels/element.h"
#include "kernels/random/stream.h"

#include <float.h>
#include <math.h>

static char *element_at(const tensor *contiguous, int64_t i) {
    return contiguous->data + i * size_of(contiguous->dtype);
}

void gt__draw_uniform(gt_context *ctx, const uniform_problem *p) {
    const tensor out = *p->out;
    const double low = p->low;
    const double high = p->high;
    uint64_t state = ctx->random;
    if (is_real(out.dtype)) {
        /* Rounding could reach `high` itself. */
        const double last = out.dtype == GT_F32 ? (double)nextafterf((float)high, (float)low) : nextafter(high, low);
        for (int64_t i = 0; i < out.count; i++) {
            const double u = next_unit(&state);
            const double x = (1 - u) * low + u * high;
            const double at_least_low = x < low ? low : x;
            put_real(out.dtype, element_at(&out, i), x > last ? last : at_least_low);
        }
    } else {
        for (int64_t i = 0; i < out.count; i++) {
            const int64_t above_low = (int64_t)next_below(&state, (uint64_t)(high - low));
            put_integer(out.dtype, element_at(&out, i), (int64_t)low + above_low);
        }
    }
    ctx->random = state;
}

/* Each number joins at a random place, and the one that was there moves to the end. */
void gt__draw_permutation(gt_context *ctx, const permutation_problem *p) {
    int64_t *order = (int64_t *)p->out->data;
    for (int64_t i = 0; i < p->out->count; i++) {
        const uint64_t place = next_below(&ctx->random, (uint64_t)i + 1);
        order[i] = i;
        order[i] = order[place];
        order[place] = i;
    }
}

/* ---- Classes by their weights */

/* sums[classes + i] is class i's weight, and each earlier entry from 1 on is the sum of its two children. So a draw and
 * the removal of what it drew each take log(classes) steps. */
typedef struct {
    double *sums;
    int64_t classes;
} weight_tree;

static void add_children(const weight_tree *tree, int64_t i) {
    tree->sums[i] = tree->sums[2 * i] + tree->sums[2 * i + 1];
}

static bool plant_tree(gt_context *ctx, const weight_tree *tree, const tensor *weights, int64_t row, int64_t needed) {
    const double most = DBL_MAX / (double)(2 * tree->classes); /* so that no sum overflows */
    int64_t positive = 0;
    for (int64_t i = 0; i < tree->classes; i++) {
        const double weight = get_real(weights->dtype, gt__element(weights, row * tree->classes + i));
        if (!(weight >= 0 && weight <= most)) {
            return REJECT(ctx, GT_ERROR_ARGUMENT, "a weight is %g, but must be finite and in [0, %g]", weight, most);
        }
        tree->sums[tree->classes + i] = weight;
        positive += weight > 0;
    }
    for (int64_t i = tree->classes - 1; i >= 1; i--) {
        add_children(tree, i);
    }
    if (positive >= needed) return true;
    return REJECT(ctx, GT_ERROR_ARGUMENT, "row %" PRId64 " has %" PRId64 " weights above 0, and needs %" PRId64, row,
                  positive, needed);
}

static int64_t draw_class(const weight_tree *tree, uint64_t *state) {
    double point = next_unit(state) * tree->sums[1];
    int64_t i = 1;
    while (i < tree->classes) {
        const int64_t left = 2 * i;
        const bool goes_right = point >= tree->sums[left] && tree->sums[left + 1] > 0;
        if (goes_right) point -= tree->sums[left];
        i = left + goes_right;
    }
    return i - tree->classes;
}

static void remove_class(const weight_tree *tree, int64_t drawn) {
    tree->sums[tree->classes + drawn] = 0;
    for (int64_t i = (tree->classes + drawn) / 2; i >= 1; i /= 2) {
        add_children(tree, i);
    }
}

void gt__draw_multinomial(gt_context *ctx, const multinomial_problem *p) {
    const int last = p->weights->rank - 1;
    const int64_t draws = p->out->shape[last];
    const int64_t classes = p->weights->shape[last];
    const weight_tree tree = {.sums = gt__scratch(ctx, classes, 2 * sizeof(double)), .classes = classes};
    if (!tree.sums) return;
    int64_t *out = (int64_t *)p->out->data;
    uint64_t state = ctx->random;
    for (int64_t row = 0; row < extent(p->weights, 0, last); row++) {
        if (!plant_tree(ctx, &tree, p->weights, row, p->replacement ? 1 : max64(draws, 1))) return;
        for (int64_t i = row * draws; i < (row + 1) * draws; i++) {
            out[i] = draw_class(&tree, &state);
            if (!p->replacement) remove_class(&tree, out[i]);
        }
    }
    ctx->random = state;
}
