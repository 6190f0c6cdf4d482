/* Work whose cost must follow what is asked for. compare.py says what `times` makes larger in each. */
#include "workload.h"

#include <stdlib.h>
#include <string.h>

enum { LOOKUPS = 200, TABLE_WIDTH = 256, PICKED_ROWS = 64, HEAD_WIDTH = 64 };

static gt_tensor first(const workload *w) { return w->model.params[0]; }
static gt_tensor second(const workload *w) { return w->model.params[1]; }

static gt_tensor random_values(const model *m, gt_dims shape) { return gt_uniform(m->ctx, m->dtype, shape, -1, 1); }

/* ---- Many parameters */

static gt_tensor optimize_many(const workload *w) {
    const model *m = &w->model;
    const int count = (int)m->length;
    gt_tensor *leaves = calloc((size_t)count, sizeof *leaves);
    if (!leaves) return gt_fail(m->ctx, GT_ERROR_MEMORY, "no memory for %d handles", count);
    for (int i = 0; i < count; i++) {
        leaves[i] = gt_require_grad(gt_clone(m->x));
        gt_set_grad(leaves[i], m->x);
    }
    gt_optimizer_free(gt_adam_new(leaves, count, gt_adam_defaults(1e-3)));
    gt_clip_grad_norm(leaves, count, 1);
    free(leaves);
    return m->x;
}

static void prepare_many_parameters(workload *w, const request *r) {
    w->model.length = 1000 * r->times;
    w->model.x = random_values(&w->model, GT_DIMS(4));
    use_op(w, optimize_many);
}

/* ---- Lookups */

static gt_tensor look_up_singly(const workload *w) {
    gt_tensor sum = gt_scalar_like(first(w), 0);
    for (int64_t i = 0; i < w->model.length; i++) {
        sum = gt_add(sum, gt_embedding(first(w), gt_narrow(w->model.x, 0, i, 1)));
    }
    return sum;
}

static void prepare_lookups(workload *w, const request *r) {
    enum { TABLE_ROWS = 10000 };
    model *m = &w->model;
    m->length = LOOKUPS / 10 * r->times;
    add_param(m, random_values(m, GT_DIMS(TABLE_ROWS, TABLE_WIDTH)));
    m->x = gt_uniform(m->ctx, GT_I64, GT_DIMS(m->length), 0, TABLE_ROWS);
    use_op(w, look_up_singly);
}

static gt_tensor select_rows(const workload *w) { return gt_index_select(first(w), 0, w->model.x); }

static void prepare_strided_lookup(workload *w, const request *r) {
    model *m = &w->model;
    const int64_t rows = 10000 * r->times;
    m->params[m->count++] = gt_narrow(gt_full(m->ctx, m->dtype, GT_DIMS(rows, 101), 1), 1, 0, 100);
    m->x = gt_uniform(m->ctx, GT_I64, GT_DIMS(PICKED_ROWS), 0, (double)rows);
    use_op(w, select_rows);
}

/* ---- Attention */

static gt_tensor attend_with_mask(const workload *w) {
    return gt_attention(first(w), first(w), first(w), (gt_attention_options){.mask = w->model.x});
}

static gt_tensor attend_with_dropout(const workload *w) {
    return gt_attention(first(w), first(w), first(w), (gt_attention_options){.dropout = 0.1});
}

static void add_sequence(model *m, const request *r) {
    const int64_t length = 128 * r->times;
    add_param(m, random_values(m, GT_DIMS(length, HEAD_WIDTH)));
    m->x = gt_uniform(m->ctx, GT_U8, GT_DIMS(1, length), 0, 2);
}

static void prepare_masked_attention(workload *w, const request *r) {
    add_sequence(&w->model, r);
    use_op(w, attend_with_mask);
}

static void prepare_dropped_attention(workload *w, const request *r) {
    add_sequence(&w->model, r);
    use_op(w, attend_with_dropout);
}

/* ---- Products */

static gt_tensor convolve(const workload *w) {
    return gt_conv(first(w), second(w), GT_NONE, (gt_conv_options){.padding = GT_DIMS(1)});
}

static void prepare_threaded_conv(workload *w, const request *r) {
    model *m = &w->model;
    gt_context_free(m->ctx);
    m->ctx = gt_context_new(&(gt_options){.threads = r->threads * (int)r->times});
    add_param(m, random_values(m, GT_DIMS(16, 256, 4, 4)));
    add_param(m, random_values(m, GT_DIMS(256, 256, 3, 3)));
    use_op(w, convolve);
}

static gt_tensor multiply(const workload *w) { return gt_matmul(first(w), second(w)); }

static void prepare_broadcast_product(workload *w, const request *r) {
    model *m = &w->model;
    add_param(m, random_values(m, GT_DIMS(256, 256)));
    add_param(m, random_values(m, GT_DIMS(40 * r->times, 256, 1)));
    use_op(w, multiply);
}

/* ---- Reductions */

static gt_tensor sum_all(const workload *w) { return total(w->model.x); }

static void prepare_byte_sum(workload *w, const request *r) {
    w->model.x = gt_full(w->model.ctx, GT_U8, GT_DIMS(1000000 * r->times), 1);
    use_op(w, sum_all);
}

static gt_tensor sum_and_argmax(const workload *w) {
    return gt_add(gt_cast(gt_argmax(w->model.x, 0, false), w->model.dtype), sum_all(w));
}

static void prepare_expanded_scalar(workload *w, const request *r) {
    w->model.x = gt_expand(random_values(&w->model, GT_DIMS(1)), GT_DIMS(100000 * r->times));
    use_op(w, sum_and_argmax);
}

/* ---- A gradient beside a long history */

static gt_tensor differentiate_beside(const workload *w) {
    gt_tensor grad = GT_NONE;
    gt_gradients(gt_mul(w->model.x, second(w)), GT_NONE, &w->model.params[1], 1, &grad, 0);
    return grad;
}

static void prepare_long_history(workload *w, const request *r) {
    model *m = &w->model;
    add_param(m, random_values(m, GT_DIMS(1)));
    add_param(m, random_values(m, GT_DIMS(1)));
    m->x = first(w);
    for (int64_t i = 0; i < 10000 * r->times; i++) {
        m->x = gt_tanh(m->x);
    }
    use_op(w, differentiate_beside);
}

bool prepare_cost(workload *w, const request *r) {
    static const struct {
        const char *name;
        void (*prepare)(workload *w, const request *r);
    } costs[] = {
        {"many_parameters", prepare_many_parameters},     {"lookups", prepare_lookups},
        {"strided_lookup", prepare_strided_lookup},       {"masked_attention", prepare_masked_attention},
        {"dropped_attention", prepare_dropped_attention}, {"threaded_conv", prepare_threaded_conv},
        {"broadcast_product", prepare_broadcast_product}, {"byte_sum", prepare_byte_sum},
        {"expanded_scalar", prepare_expanded_scalar},     {"long_history", prepare_long_history},
    };
    for (size_t i = 0; i < sizeof costs / sizeof *costs; i++) {
        if (strcmp(costs[i].name, r->kind) != 0) continue;
        costs[i].prepare(w, r);
        return true;
    }
    return false;
}
