/* The op table. Its rows are in each family's rows.c. docs/testing.md says what is done with a row. */
#ifndef TESTS_OP_TABLE_H
#define TESTS_OP_TABLE_H

#include "collected.h"

#include <gradtape/gradtape.h>
#include <math.h>

enum { MAX_INPUTS = 8, MAX_PARAMETERS = 4 };

/* A few elements, about 1,000 and about 300,000. Benchmarks take the last two; sizes_test.c stretches the first two. */
typedef enum { SIZE_TEST, SIZE_SMALL, SIZE_MEDIUM, SIZE_COUNT } op_size;

typedef enum {
    INPUT_ABSENT,
    INPUT_REAL,     /* distinct, and of magnitude 0.1 to 1.9, so that no finite difference crosses a kink */
    INPUT_POSITIVE, /* the magnitudes of those */
    INPUT_INDEX,    /* I64, from 0 to below `end` */
    INPUT_MASK,     /* U8, 0 or 1 */
    INPUT_LISTED,   /* I64: `listed`, repeated until the shape is full */
} input_kind;

typedef struct {
    input_kind kind;
    gt_dims shape;
    double scale, offset; /* real values become value * scale + offset; a scale of 0 means 1 */
    int64_t end;
    gt_dims listed;
} op_input;

typedef struct {
    const char *name, *file;
    gt_function f;     /* its `user` is the parameters */
    const char *torch; /* a Python callable, which gets the inputs and then the parameters */
    op_input inputs[MAX_INPUTS];
    double parameters[MAX_PARAMETERS];
    int parameter_count;
    /* Elementwise rows only: one element of the result, and the text of the C call. */
    double (*formula)(const double *x, const double *p);
    const char *call;
    const char *along_axis; /* the name of the function of a row that ALONG_AXIS made */
} op_row;

/* ---- Writing rows */

/* A length at each op_size. */
#define SIZED(test, small, medium) ((const int64_t[SIZE_COUNT]){test, small, medium}[size])

/* The usual shapes: [2, 3] and [2, 3, 4] in tests. */
#define ROWS SIZED(2, 32, 512)
#define COLUMNS SIZED(3, 32, 576)
#define MATRIX ROWS, COLUMNS
#define OUTER SIZED(2, 8, 64)
#define MIDDLE SIZED(3, 8, 48)
#define INNER SIZED(4, 16, 96)
#define BLOCK OUTER, MIDDLE, INNER

/* The first fields of an op_input, as in {REAL(2, 3), .scale = 10}. */
#define REAL(...) .kind = INPUT_REAL, .shape = GT_DIMS(__VA_ARGS__)
#define REAL_SCALAR .kind = INPUT_REAL
#define POSITIVE(...) .kind = INPUT_POSITIVE, .shape = GT_DIMS(__VA_ARGS__)
#define INDEX(below, ...) .kind = INPUT_INDEX, .end = (below), .shape = GT_DIMS(__VA_ARGS__)
#define MASK(...) .kind = INPUT_MASK, .shape = GT_DIMS(__VA_ARGS__)
#define LISTED(values, ...) .kind = INPUT_LISTED, .listed = (values), .shape = GT_DIMS(__VA_ARGS__)

#define INPUTS(...) .inputs = {__VA_ARGS__}
#define PARAMETERS(...)                                                                                                \
    .parameters = {__VA_ARGS__}, .parameter_count = (int)(sizeof((double[]){__VA_ARGS__}) / sizeof(double))

typedef op_row op_row_maker(op_size size);

/* OP(name, "PyTorch's form", INPUTS(...)) { return a call on x[0], x[1], ...; } */
#define OP(id, ...)                                                                                                    \
    static gt_tensor id##_op(const gt_tensor *x, void *user);                                                          \
    static op_row id##_row(op_size size UNUSED) {                                                                      \
        return (op_row){.name = #id, .file = __FILE__, .f = id##_op, .torch = __VA_ARGS__};                            \
    }                                                                                                                  \
    static op_row_maker *const id##_link COLLECTED("op_rows") = id##_row;                                              \
    static gt_tensor id##_op(const gt_tensor *x, void *user UNUSED)

/* ELEMENTWISE(name, call, formula, "PyTorch's form", INPUTS(...), PARAMETERS(...)), the last being optional.
 * In the call x[i] is a tensor and in the formula a double; p[i] is a parameter in both. The differential tester reads
 * the call as Python, so it is one function of gradtape applied to these. */
#define ELEMENTWISE(id, c_call, c_formula, ...)                                                                        \
    static double id##_formula(const double *x UNUSED, const double *p UNUSED) { return c_formula; }                   \
    OP(id, __VA_ARGS__, .formula = id##_formula, .call = #c_call) {                                                    \
        const double *p UNUSED = user;                                                                                 \
        return c_call;                                                                                                 \
    }

/* ALONG_AXIS(name, function, "PyTorch's form", INPUTS(...)), where both take (x, axis). It makes the row `name` for
 * axis 1, and `name_last`, as kernels treat the last axis apart. The differential tester draws any shape and axis. */
#define ALONG_AXIS(id, function, torch_form, ...)                                                                      \
    ALONG_ONE_AXIS(id, 1, function, torch_form, __VA_ARGS__)                                                           \
    ALONG_ONE_AXIS(id##_last, -1, function, torch_form, __VA_ARGS__)
#define ALONG_ONE_AXIS(id, axis, function, torch_form, ...)                                                            \
    OP(id, "lambda x, axis=" #axis ": (" torch_form ")(x, axis)", __VA_ARGS__, .along_axis = #function) {              \
        return function(x[0], axis);                                                                                   \
    }

/* Returns t. A row that makes handles besides its result passes each through this, so that the tests can tell them
 * from handles that an op has leaked. */
gt_tensor temporary(gt_tensor t);

/* ---- Reading rows */

int op_count(void);
op_row op_at(int index, op_size size);
int op_input_count(const op_row *row);
int64_t op_element_count(const op_input *input);

/* The name of the row's folder. Valid until the next call. */
const char *op_family(const op_row *row);

/* Random values of that description. `real` is the dtype of the kinds that are floats. */
gt_tensor op_draw(gt_context *context, const op_input *input, gt_dtype real);

/* What PyTorch made of a row. The seed of the gradients is cos(1), cos(2), ... in the result's shape. */
typedef struct {
    gt_tensor inputs[MAX_INPUTS], result;
    gt_tensor gradients[MAX_INPUTS]; /* where both the input and the result are floats */
} op_fixture;

/* False if the folder of fixtures has none for the row. One that does not fit it is an error of the context. */
bool op_read_fixture(gt_context *context, const char *folder, const op_row *row, gt_dtype real, op_fixture *fixture);

gt_tensor op_call(const op_row *row, const gt_tensor *inputs);

/* op_call, after which the row's temporaries are released. No scope is opened. */
gt_tensor op_call_tidily(const op_row *row, const gt_tensor *inputs);

#endif
