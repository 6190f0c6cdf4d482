/* Checks a backward against finite differences of its forward, in F32 or F64, with no tolerance to tune.
 *
 * The steps are chosen from the data, and a difference counts only where it exceeds the check's own error, which it
 * measures. Entries at a kink or a tie are counted, and do not fail. The check also fails on a NaN, on a forward or a
 * backward that is not repeatable, on a backward that is not linear in its seed (the outputs' gradient), and where too
 * little could be judged. Its result depends on its arguments alone, and its memory is linear in their size. */
#ifndef GRADTAPE_GRADCHECK_H
#define GRADTAPE_GRADCHECK_H

#include <gradtape/autograd.h>

GT_BEGIN_DECLS

/* An entry of the Jacobian passes within atol + rtol * |numeric|, plus the measured error of `numeric`.
 * NULL in place of the options means all zeros. A negative or infinite number is GT_ERROR_ARGUMENT. */
typedef struct {
    /* step: 0 chooses steps and extrapolates; any other gives plain central differences with that step.
     * rtol: 0 means 1e-3 for tensors, and 1e-4 for kernels. */
    double step, atol, rtol;
    int order; /* 2 also checks the gradient of the gradient; not for kernels */
    bool fast; /* moves many entries at once even in small arrays, as it always does in large ones */
} gt_gradcheck_options;

typedef struct {
    bool passed;
    gt_status status; /* not GT_OK where the check could not run; a context of yours then has that error */
    int input;        /* the worst entry of the Jacobian; elements are counted in row-major order */
    int64_t input_element, output_element; /* several outputs count as one, end to end */
    double analytic, numeric;
    /* Elements of the checked inputs: all, those with a wrong gradient, those at a kink or a tie, and those lost in
     * rounding noise or at the edge of the domain. In a large array, `wrong` and `kinks` may be estimates. */
    int64_t entries, wrong, kinks, unjudged;
    double sensitivity; /* the smallest relative error that would show in a typical entry of the least clear input */
    char message[1280]; /* a summary, also of a pass; for several inputs, then a line on each, the wrong ones first */
} gt_gradcheck_report;

/* ---- Functions of tensors */

/* Checks f for every F32 and F64 input. Integer inputs and GT_NONE pass through; nothing to check is an error.
 * It works on copies, with recording on, and gives every call of f the same random draws. One more pass has a strided
 * seed. A wrong gradient fails the report only, not the context, and so does an f that ignores its arguments.
 * An error that f raises only at a point that the check has moved to marks the edge of f's domain. It is cleared,
 * and on_error is not called. */
GT_API gt_gradcheck_report gt_gradcheck(gt_function f, const gt_tensor *inputs, int count, void *user,
                                        const gt_gradcheck_options *options);

/* The same, for bindings whose callbacks cannot return a struct, such as Python's ctypes. */
typedef void (*gt_indirect_function)(const gt_tensor *inputs, void *user, gt_tensor *result);
GT_API gt_gradcheck_report gt_gradcheck_indirect(gt_indirect_function f, const gt_tensor *inputs, int count, void *user,
                                                 const gt_gradcheck_options *options);

/* The same for a model that keeps its own tensors: checks loss(user), of any shape, for those of `tensors` that require
 * a gradient. The others, such as running statistics, are put back before each call. Those that can change must be
 * contiguous. A tensor may be GT_NONE, and a name NULL. They are changed in place, which counts as a write, and get
 * their bits back at the end, even after an error. Their gradients are left alone. */
GT_API gt_gradcheck_report gt_gradcheck_model(gt_tensor (*loss)(void *user), const gt_named *tensors, int count,
                                              void *user, const gt_gradcheck_options *options);

/* ---- Hand-written kernels on plain arrays */

typedef struct {
    const char *name; /* for the report; may be NULL */
    gt_dtype dtype;   /* F32 or F64; any, where grad is NULL */
    gt_dims shape;
    void *data, *grad; /* the caller's own row-major arrays; an input or an output with a NULL grad is not checked */
} gt_array;

/* An output may share its data or its grad with an input, and an input's grad may be written over any array's data.
 * Two checked inputs share both or neither. */
typedef struct {
    void (*forward)(void *user);  /* reads the inputs' data, and writes the outputs' data */
    void (*backward)(void *user); /* reads the outputs' grad, and writes the inputs' grad; always follows a forward */
    void *user;
    const gt_array *inputs, *outputs;
    int input_count, output_count;
    bool accumulates; /* backward adds to the inputs' grad, and does not overwrite it */
} gt_kernel;

/* Also finds = where += was promised, the reverse, and gradients left unwritten. Needs no context. Sets every input's
 * data before each forward, and leaves it as it found it; overwrites the outputs and every grad. */
GT_API gt_gradcheck_report gt_gradcheck_kernel(const gt_kernel *kernel, const gt_gradcheck_options *options);

/* Compares the kernel's outputs and gradients, entry by entry, with those of one pass through `reference`, in place of
 * finite differences. `reference` gets all the kernel's inputs, the real ones as F64, in a context of the check's own.
 * It returns the checked output, or several of them flattened and joined with gt_cat. `step` and `fast` are unused.
 * In the report, `numeric` is the reference's value, and `input` is -1 where an output is wrong. */
GT_API gt_gradcheck_report gt_gradcheck_reference(const gt_kernel *kernel, gt_function reference, void *user,
                                                  const gt_gradcheck_options *options);

GT_END_DECLS

#endif
