/* The check of cross entropy's labels. */
#include "kernels/loss/loss.h"

static bool is_among(int64_t label, const gt_dims *labels) {
    for (int i = 0; i < labels->count; i++) {
        if (labels->at[i] == label) return true;
    }
    return false;
}

void gt__read_labels(gt_context *ctx, const read_labels_problem *p) {
    const int64_t *labels = (const int64_t *)p->labels->data;
    int64_t *classes = (int64_t *)p->classes->data;
    for (int64_t i = 0; i < p->labels->count; i++) {
        const int64_t label = labels[i * p->labels->stride[0]];
        const bool is_ignored = is_among(label, &p->ignored);
        if (!is_ignored && (label < 0 || label >= p->class_count)) {
            gt__report(ctx, GT_ERROR_ARGUMENT,
                       "label %" PRId64 " of sample %" PRId64 " is out of range for %" PRId64 " classes", label, i,
                       p->class_count);
            return;
        }
        classes[i] = is_ignored ? IGNORED_CLASS : label;
    }
}
