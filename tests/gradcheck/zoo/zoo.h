/* A zoo of hand-written kernels, right or with a planted bug, on which the gradient checkers are measured.
 * It is F32, or F64 when compiled with ZOO_F64. */
#ifndef TESTS_ZOO_H
#define TESTS_ZOO_H

#include <gradtape/gradcheck.h>

#ifdef ZOO_F64
typedef double real;
#define ZOO_DTYPE GT_F64
#else
typedef float real;
#define ZOO_DTYPE GT_F32
#endif

enum { ZOO_INPUTS = 3 };

typedef enum {
    BUG_NONE,
    BUG_MISSING_TERM, /* these two are in a kernel's formula; the others are planted in any kernel's result */
    BUG_OMITTED_EPS,
    BUG_SCALE,     /* 0.1% */
    BUG_ONE_ENTRY, /* 1% */
    BUG_LAST_ROW,
    BUG_VECTOR_TAIL, /* the columns after the last multiple of 4 */
    BUG_OVERWRITES,  /* = for += */
    BUG_KINDS
} zoo_bug;

typedef enum { SHAPE_NONE, SHAPE_MATRIX, SHAPE_ROW, SHAPE_COLUMN, SHAPE_SQUARE, SHAPE_SCALAR } zoo_shape;

typedef enum {
    VALUES_ANY,      /* the run's scale and offset */
    VALUES_WEIGHTS,  /* near 1 / sqrt(columns) in size, as initial weights are */
    VALUES_GAINS,    /* near 1 */
    VALUES_POSITIVE, /* the run's scale, and down to a millionth of it */
    VALUES_TIED      /* a few levels, of which 0 is one unless there is an offset */
} zoo_values;

typedef struct zoo_run zoo_run;

typedef struct {
    const char *name;
    void (*forward)(zoo_run *r);
    void (*backward)(zoo_run *r); /* adds to `dx` */
    struct {
        const char *name;
        zoo_shape shape;
        zoo_values values;
    } inputs[ZOO_INPUTS];
    zoo_shape output;
} zoo_kernel;

struct zoo_run {
    gt_kernel checked; /* what a checker is given */
    gt_array inputs[ZOO_INPUTS], output;
    const zoo_kernel *kernel;
    int rows, columns;
    double scale, offset;
    zoo_bug bug;
    int bug_input;
    int64_t bug_entry;
    real *x[ZOO_INPUTS], *dx[ZOO_INPUTS], *y, *dy;
    real *saved; /* from forward to backward: max(rows, columns) * (rows + 2) values */
};

extern const zoo_kernel zoo_kernels[];
extern const int zoo_kernel_count;
extern const char *const zoo_bug_names[BUG_KINDS];

/* A right kernel, with inputs drawn from `seed`. */
zoo_run *zoo_new(const char *name, int rows, int columns, double scale, double offset, uint64_t seed);

/* Run `index` of the measurements. The kernels take turns, and the index seeds the sizes, the scale and the offset. */
zoo_run *zoo_right(int index);

/* The same with a bug. The kinds take turns, but one that would change no entry by 0.05% of its array's root mean
 * square, as an omitted eps at a large scale, gives way to the next. */
zoo_run *zoo_wrong(int index);

void zoo_free(zoo_run *r);

int64_t zoo_count(const gt_array *a);

#endif
