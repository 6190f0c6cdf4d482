/* What gt_eigh and gt_svd share: a = U diag(w) V^T, for `a` of [..., m, k] with m >= k. */
#ifndef GT_LINALG_SPECTRAL_H
#define GT_LINALG_SPECTRAL_H

#include <gradtape/autograd.h>

typedef struct {
    gt_tensor values; /* w [..., k], in order */
    gt_tensor left;   /* U [..., m, k] */
    gt_tensor right;  /* V [..., k, k]; GT_NONE for a symmetric matrix, whose V is U */
} spectrum;

typedef struct {
    bool symmetric;     /* gt_eigh, not gt_svd */
    bool gives_vectors; /* to its caller */
} spectral_op;

static inline const char *name_of(spectral_op op) { return op.symmetric ? "gt_eigh" : "gt_svd"; }

/* If so, the vectors must be found even where the caller does not want them. */
static inline bool is_differentiated(gt_tensor a) { return gt_is_recording(gt_context_of(a)) && gt_requires_grad(a); }

/* Makes recorded results in a's dtype of F64 working copies. */
spectrum gt__spectral_results(gt_tensor a, spectrum found, spectral_op op);

/* Values within this many of their own roundings have their vectors mixed, which changes the matrix by as much. */
enum { MIXED_ROUNDINGS = 16 };

/* Turns the vectors of repeated values, in F64 working copies, into a basis that no loss is aligned with. */
void gt__mix_repeated(gt_tensor a, spectrum s);

#endif
