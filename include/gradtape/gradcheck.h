/* Compares the gradients that the tape gives with central differences. */
#ifndef GRADTAPE_GRADCHECK_H
#define GRADTAPE_GRADCHECK_H

#include <gradtape/autograd.h>

GT_BEGIN_DECLS

typedef struct {
    double step, atol, rtol; /* 0: 1e-6, 1e-5 and 1e-3. An entry passes within atol + rtol * |numeric| */
    int order;               /* 2 also checks the gradient of the gradient */
    bool fast;               /* random projections in place of the whole Jacobian, which only a failure computes */
} gt_gradcheck_options;

typedef struct {
    bool passed;
    gt_status status; /* not GT_OK where the check could not run; the context then has that error */
    int input;        /* the worst entry of the Jacobian; its elements are counted in row-major order */
    int64_t input_element, output_element;
    double analytic, numeric;
    char message[256];
} gt_gradcheck_report;

/* Checks f for every F64 input. Integer inputs and GT_NONE pass through; F32, or nothing to check, is an error.
 * It works on copies, with recording on, and gives every call of f the same random draws. One more pass has a strided
 * seed. A mismatch or a NaN fails the report only, not the context. NULL options: the defaults. */
GT_API gt_gradcheck_report gt_gradcheck(gt_function f, const gt_tensor *inputs, int count, void *user,
                                        const gt_gradcheck_options *options);

/* The same, for bindings whose callbacks cannot return a struct, such as Python's ctypes. */
typedef void (*gt_indirect_function)(const gt_tensor *inputs, void *user, gt_tensor *result);
GT_API gt_gradcheck_report gt_gradcheck_indirect(gt_indirect_function f, const gt_tensor *inputs, int count, void *user,
                                                 const gt_gradcheck_options *options);

GT_END_DECLS

#endif
