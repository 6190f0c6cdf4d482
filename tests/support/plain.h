/* The suite `loops` compares each vector kernel with a plain loop over doubles, forward and backward, on every
 * instruction set and dtype. The elementwise kernels are formulas_test.c's. */
#ifndef TESTS_KERNELS_PLAIN_H
#define TESTS_KERNELS_PLAIN_H

#include "support.h"

enum {
    VARIANTS = 2 * INSTRUCTION_SETS,
    LONGEST_TAIL = 70, /* past four vectors of the widest kind */
};

/* The variant's. */
extern gt_dtype dtype;

/* Restarts on one of the VARIANTS. False: the CPU lacks it. */
bool begin_variant(int variant, int threads);

/* A tensor beside row-major doubles for a plain loop. They last as long as the scope in which they were made. */
typedef struct {
    gt_tensor tensor;
    double *value, *grad;
} array;

/* A leaf that ends at a guard page, with t's values or normal ones. The loop adds to `grad`, which starts at 0. */
array input_from(gt_tensor t);
array input(gt_dims shape);

/* The same, with the last two axes swapped in memory. */
array transposed_input(gt_dims shape);

/* An op's result, which must have this shape. The loop writes `value`, which starts at 0; `grad` is a random seed. */
array output(gt_tensor y, gt_dims shape);

double *zeros(int64_t count);
int64_t pick(int64_t least, int64_t most);

/* The op gave what the loop did: the result, and the gradient of each input. */
#define expect_as_loop(y, ...) expect_as_loop_at(__FILE__, __LINE__, y, COUNTED(array, __VA_ARGS__))
void expect_as_loop_at(const char *file, int line, array y, const array *inputs, int count);

/* t holds these values, exactly or to its dtype's rounding. */
#define expect_doubles(t, values, exactly) expect_doubles_at(__FILE__, __LINE__, #t, t, values, exactly)
void expect_doubles_at(const char *file, int line, const char *what, gt_tensor t, const double *values, bool exactly);

/* Calls `check` in a scope of its own, for each length from 1 to LONGEST_TAIL and for some of several blocks. */
void for_each_length(void (*check)(int64_t length));

#endif
