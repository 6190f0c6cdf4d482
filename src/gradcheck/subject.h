/* What the numerical check is given: a function from one vector of doubles to another, and its backward.
 * tensors.c and kernel.c put users' functions in this form. */
#ifndef GT_GRADCHECK_SUBJECT_H
#define GT_GRADCHECK_SUBJECT_H

#include <gradtape/gradcheck.h>

/* One of the user's arrays, as a stretch of the vector of all inputs or of all outputs. */
typedef struct {
    char name[64];
    int position; /* among the user's arrays */
    gt_dtype dtype;
    gt_dims shape;
    int64_t first, count;
} part;

typedef struct {
    part *parts; /* none is empty */
    int count;
    int64_t size;
} layout;

/* The functions return false after an error, which ends the check. */
typedef struct {
    layout inputs, outputs;
    double *origin; /* the point to check at; the check may change it */
    void *user;
    /* A `tentative` x may lie outside the domain, which gives NaN and is no error. */
    bool (*forward)(void *user, const double *x, bool tentative, double *y);
    bool (*backward)(void *user, const double *x, bool tentative, const double *seed, double *gradient);
    /* Optional: backward with the seed laid out in another way, which must make no difference. */
    bool (*strided_backward)(void *user, const double *x, const double *seed, double *gradient);
    gt_gradcheck_options options; /* valid, with rtol filled in; `order` only names the check */
    bool may_be_constant;         /* the function is known to use its inputs, even if no output ever moves */
    double first_order_size;      /* at order 2, the largest size among the user's outputs; or 0 */
    double negligible;            /* agreement this close is evidence, however small the gradient is */
} subject;

/* ---- check.c */

/* The check needs this many bytes, aligned as malloc's are. */
int64_t gt__workspace_size(const subject *s);

/* Leaves the outcome unspecified if one of the subject's functions fails. */
void gt__check_subject(const subject *s, void *workspace, gt_gradcheck_report *out);

/* ---- subject.c */

/* Appends an array, unless it is empty. Without a name it is called "`kind` `position`". */
void gt__add_part(layout *l, const char *name, const char *kind, int position, gt_dtype dtype, gt_dims shape);

const part *gt__part_at(const layout *l, int64_t index);

/* Between a part's stretch of `vector` and an array of the part's dtype. */
void gt__load_part(const part *p, const void *array, double *vector);
void gt__store_part(const part *p, const double *vector, void *array);

size_t gt__bytes_of(gt_dtype dtype, int64_t count);

/* Fills in the defaults. Returns what is wrong with the options, or NULL. */
const char *gt__read_options(const gt_gradcheck_options *given, double default_rtol, gt_gradcheck_options *options);

/* ---- report.c */

/* A failure that is all said in one sentence. */
void gt__report_failure(gt_gradcheck_report *out, gt_status status, const char *format, ...) GT_PRINTF(3, 4);

#endif
