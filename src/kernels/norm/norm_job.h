/* What the norms' kernel files share. kernels/norm/norm.h has the formula, and the shape that they see x in. */
#ifndef GT_KERNELS_NORM_NORM_JOB_H
#define GT_KERNELS_NORM_NORM_JOB_H

#include "kernels/norm/moments.h"

/* A problem's tensors as dense arrays, or NULL. */
typedef struct {
    job base;
    norm_plan plan;
    const real *x, *weight;
    real *out;      /* backward: x's gradient */
    moments *saved; /* written forward, and read backward */

    /* Forward */
    const real *bias, *running_mean, *running_variance;
    real *new_mean, *new_variance;
    double momentum;

    /* Backward */
    const real *grad;
    double *affine_sums; /* [parts, 2, groups * channels], to which each part adds the gradients of weight and bias */
} norm_job;

static inline int64_t parameter_count(const norm_plan *plan) { return plan->groups * plan->channels; }

static inline double *affine_sums_of(const norm_job *n, int part) {
    return n->affine_sums ? n->affine_sums + 2 * parameter_count(&n->plan) * part : NULL;
}

ALWAYS_INLINE real entry_or(const real *parameter, int64_t index, real absent) {
    return parameter ? parameter[index] : absent;
}

/* Each sets the job's `run`, `items` and `scratch_bytes`. The job runs backward if it has a `grad`. */
#define prepare_row_norm VARIANT(prepare_row_norm)
#define prepare_group_norm VARIANT(prepare_group_norm)
#define prepare_batch_norm VARIANT(prepare_batch_norm)
#define prepare_batch_columns VARIANT(prepare_batch_columns)
void prepare_row_norm(norm_job *n, bool sums_affine); /* by sample, where planes are single elements */
void prepare_group_norm(norm_job *n);
void prepare_batch_norm(norm_job *n);
void prepare_batch_columns(norm_job *n);

#define suits_columns VARIANT(suits_columns)
bool suits_columns(const norm_plan *plan);

#endif
