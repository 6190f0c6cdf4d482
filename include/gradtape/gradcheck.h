/* Checks a backward against finite differences of its forward, with no tolerance to tune.
 *
 * It does so at the given point, and at a second one where every checked input is off its zeros, ones and ties. The
 * steps are chosen from the data, and a difference counts only where it exceeds the check's own error, which it
 * measures. Entries at a kink or a tie are counted, and do not fail. The check also fails on a NaN, on a forward or a
 * backward that is not repeatable, on a backward that is not linear in its seed (the outputs' gradient), and where too
 * little could be judged. Its result depends on its arguments alone, and its memory is linear in their size. */
#ifndef GRADTAPE_GRADCHECK_H
#define GRADTAPE_GRADCHECK_H

#include <gradtape/autograd.h>

GT_BEGIN_DECLS

/* What a kernel's arrays may hold, beside a gt_dtype: IEEE half precision, bfloat16 and int32_t. No tensor does. */
typedef enum { GT_F16 = 64, GT_BF16, GT_I32 } gt_array_dtype;

/* An entry of the Jacobian passes within atol + rtol * |numeric|, plus the measured error of `numeric`.
 * NULL in place of the options means all zeros. A negative or infinite number is GT_ERROR_ARGUMENT. */
typedef struct {
    /* step: 0 chooses steps and extrapolates; any other gives plain central differences with that step.
     * rtol: 0 means 1e-3 for tensors, and 1e-4 for kernels; in F16 it means 2^-9, and in BF16 2^-6. */
    double step, atol, rtol;
    int order;                /* 2 also checks the gradient of the gradient; not for kernels */
    bool fast;                /* probes each array in fewer and larger groups of entries */
    gt_array_dtype precision; /* GT_F16 or GT_BF16 if the function rounds to that inside; 0 for its arrays' own */
} gt_gradcheck_options;

typedef struct {
    bool passed;
    gt_status status; /* not GT_OK where the check could not run; a context of yours then has that error */
    int input;        /* the worst entry of the Jacobian, or -1 for a fault of the forward */
    int64_t input_element, output_element; /* in row-major order; several outputs count as one, end to end */
    double analytic, numeric;
    /* Elements of the checked inputs: all, those with a wrong gradient, those at a kink or a tie, and those lost in
     * rounding noise or at the edge of the domain. In a large array, `wrong` and `kinks` may be estimates. */
    int64_t entries, wrong, kinks, unjudged;
    double sensitivity; /* the smallest relative error that would show in a typical entry of the least clear input */
    char message[1280]; /* a summary, also of a pass; then a line on each other input, the wrong ones first */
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

/* C++ has no named initializers before C++20, so there a list that ends after `grad` draws no warning. */
#if defined(__cplusplus) && __cplusplus >= 201402L
#define GT_OPTIONAL = {}
#else
#define GT_OPTIONAL
#endif

typedef struct gt_array {
    const char *name; /* for the report; may be NULL */
    int dtype;        /* GT_F32, GT_F64, GT_F16 or GT_BF16; also GT_I32, GT_I64 or GT_U8 where it is not checked */
    gt_dims shape;
    void *data, *grad; /* the caller's own arrays; one with a NULL grad and no fixed_seed is not checked */
    /* In elements, one for each axis; none means row-major, and for grad the same as for data. What lies between the
     * elements, such as padding, is neither read nor written by the check. */
    gt_dims strides GT_OPTIONAL;
    gt_dims grad_strides GT_OPTIONAL;
    bool grad_is_f32 GT_OPTIONAL; /* beside data of another dtype */
    bool accumulates GT_OPTIONAL; /* of an input: backward adds to its grad, and does not overwrite it */
    /* Of an output whose grad the backward does not read, as in many losses: the value that it assumes for each
     * element, such as 1, or 1/N for a mean. All the checked outputs have one, or none. The forward may then give the
     * gradients already. */
    double fixed_seed GT_OPTIONAL;
} gt_array;

#undef GT_OPTIONAL

/* An output may share its data or its grad with an input, and an input's grad may be written over any array's data.
 * Two checked inputs share both or neither. */
typedef struct {
    void (*forward)(void *user);  /* reads the inputs' data, and writes the outputs' data */
    void (*backward)(void *user); /* reads the outputs' grad, and writes the inputs' grad; always follows a forward */
    void *user;
    const gt_array *inputs, *outputs;
    int input_count, output_count;
    bool accumulates; /* the same as `accumulates` in every input */
} gt_kernel;

/* Also finds = where += was promised, the reverse, and gradients left unwritten. Needs no context. Sets every input's
 * data before each forward, and leaves it as it found it; overwrites the outputs and every grad. */
GT_API gt_gradcheck_report gt_gradcheck_kernel(const gt_kernel *kernel, const gt_gradcheck_options *options);

/* Compares the kernel's outputs and gradients, entry by entry, with those of one pass through `reference` at each of
 * the two points, in place of finite differences. `reference` gets all the kernel's inputs, the real ones as F64 and
 * I32 as I64, in a context of the check's own. It returns the checked output, or several of them flattened and joined
 * with gt_cat. `step` and `fast` are unused. In the report, `numeric` is the reference's value. */
GT_API gt_gradcheck_report gt_gradcheck_reference(const gt_kernel *kernel, gt_function reference, void *user,
                                                  const gt_gradcheck_options *options);

GT_END_DECLS

#endif
