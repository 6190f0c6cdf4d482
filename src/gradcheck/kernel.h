/* A user's kernel as a subject. */
#ifndef GT_GRADCHECK_KERNEL_H
#define GT_GRADCHECK_KERNEL_H

#include "numeric/checker.h"

/* What is kept for each of the kernel's inputs. */
typedef struct {
    void *saved;        /* the bytes that it had, side by side; NULL if it is empty */
    bool replaces_data; /* its gradient is written over an array's data, which the backward may read first */
} kernel_input;

typedef struct {
    const gt_kernel *kernel;
    subject subject;
    kernel_input *inputs;
    part_list outputs;  /* the subject's too, unless `output_values` is in use */
    bool has_own_seeds; /* the outputs' `fixed_seed` stands for their grad; the subject's first seed scales them all */
    double *output_values; /* where the subject's one output is the loss that those seeds make of these */
    part loss;
    checker *checker;
} kernel_check;

/* What is done with a kernel that has been opened. */
typedef struct {
    const char *caller;
    void (*run)(kernel_check *k, void *user, gt_gradcheck_report *report);
    void *user;
    bool needs_each_output; /* also of a kernel that takes no seed */
} kernel_method;

/* Reports why the kernel cannot be checked, or runs the method. Gives the inputs their data back. */
void gt__check_kernel(const kernel_method *method, const gt_kernel *kernel, const gt_gradcheck_options *options,
                      gt_gradcheck_report *report);

#endif
