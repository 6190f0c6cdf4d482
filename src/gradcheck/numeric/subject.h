/* What the numerical check is given: a function from one vector of doubles to another, and its backward.
 * tensors.c and kernel.c put users' functions in this form. */
#ifndef GT_GRADCHECK_SUBJECT_H
#define GT_GRADCHECK_SUBJECT_H

#include "precision.h"

/* What a backward promises to do with the values that a gradient's array holds. */
typedef enum { GRAD_IS_NEW, GRAD_IS_OVERWRITTEN, GRAD_IS_ADDED_TO } grad_promise;

/* One of the user's arrays, as a stretch of the vector of all inputs or of all outputs. */
typedef struct {
    char name[64];
    int position; /* among the user's arrays */
    int dtype;    /* a gt_dtype or a gt_array_dtype */
    gt_dims shape;
    int64_t first, count;
    grad_promise promise;
} part;

typedef struct {
    part *parts; /* none is empty */
    int count;
    int64_t size;
} part_list;

/* A forward at x, and then a backward. */
typedef struct {
    const double *x, *seed;
    bool is_tentative; /* x may lie outside the domain, which gives NaN and is no error */
    bool is_strided;   /* the seed is to be laid out with gaps, which must make no difference */
    double *y;
    double *gradient; /* on entry, what the gradients' arrays are to hold before the backward */
} backward_call;

/* The functions return false after an error, which ends the check. */
typedef struct {
    part_list inputs, outputs;
    double *origin; /* the point to check at; the check changes it */
    void *user;
    bool (*forward)(void *user, const double *x, bool is_tentative, double *y);
    bool (*backward)(void *user, const backward_call *call);
    gt_gradcheck_options options; /* valid; `order` only names the check */
    double default_rtol;
    bool may_race; /* the backward is worth repeating for that alone */
    bool takes_strided_seeds;
    bool may_be_constant;    /* the function is known to use its inputs, even if no output ever moves */
    double first_order_size; /* at order 2, the largest size among the user's outputs; or 0 */
} subject;

/* Appends an array, and returns its part; NULL if it is empty. Without a name it is called "`kind` `position`". */
part *gt__add_part(part_list *list, const char *name, const char *kind, int position, int dtype, gt_dims shape);

const part *gt__part_at(const part_list *list, int64_t index);

/* Between the row-major number of an element of a part, and its coordinates. */
void gt__coordinates_of(const part *p, int64_t element, int64_t *at);
int64_t gt__element_at(const part *p, const int64_t *at);

/* What is wrong with the options, or NULL. */
const char *gt__fault_of_options(const gt_gradcheck_options *options);

#endif
