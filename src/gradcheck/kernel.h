/* A user's kernel as a subject. */
#ifndef GT_GRADCHECK_KERNEL_H
#define GT_GRADCHECK_KERNEL_H

#include "subject.h"

/* Owns its arrays, from gt__open_kernel to gt__close_kernel, and must not move in between. */
typedef struct {
    const gt_kernel *kernel;
    subject subject;
    void **saved; /* per input, the bytes that it had */
    void *workspace;
    double old_gradient; /* what the inputs' grad holds before each backward */
} kernel_check;

/* Returns false after reporting why the kernel cannot be checked. Close it either way. */
bool gt__open_kernel(kernel_check *k, const char *caller, const gt_kernel *kernel, const gt_gradcheck_options *options,
                     gt_gradcheck_report *out);

/* Gives the inputs their data back. */
void gt__close_kernel(kernel_check *k);

/* Whether backward adds or overwrites as it promised, and writes everything. If not, it reports that. */
bool gt__check_writes(kernel_check *k, gt_gradcheck_report *out);

#endif
