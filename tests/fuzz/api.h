/* What the files of ops/ draw their arguments with. Each of these reads on in the fuzzer's input. */
#ifndef TESTS_FUZZ_API_H
#define TESTS_FUZZ_API_H

#include "collected.h"

#include <gradtape/gradtape.h>

enum { FEW = 4 }; /* the length of a LIST, and the most that count() gives */

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define ONE_OF(array) ((array)[byte() % LENGTH(array)])

unsigned byte(void);
bool flag(void);
bool rarely(void);
int64_t integer(void);
int axis(void);
double real(void);
gt_context *context(void);
gt_dtype dtype(void);
gt_tensor tensor(void);
gt_tensor optional(void);
int count(void);
gt_dims dims(void);
gt_dims extents(void);
gt_window window(void);
gt_conv_options conv_options(void);
gt_tensor *list(gt_tensor *tensors);
#define LIST list((gt_tensor[FEW]){{0}})

/* Hand a further result to later steps; `use` may also differentiate it. */
void put(gt_tensor t);
void use(gt_tensor result);

typedef gt_tensor fuzzed_family(void);

/* FUZZED_FAMILY(name) { return the result of one call; } */
#define FUZZED_FAMILY(name)                                                                                            \
    static fuzzed_family call_##name;                                                                                  \
    static fuzzed_family *const name##_link COLLECTED("fuzzed_families") = call_##name;                                \
    static gt_tensor call_##name(void)

#endif
