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

enum { ZOO_INPUTS = 3 }; /* that are checked; labels come after them */

typedef enum {
    BUG_NONE,
    BUG_MISSING_TERM, /* these two are in a kernel's formula; the others are planted in any kernel's result */
    BUG_OMITTED_EPS,
    BUG_SCALE,     /* 0.1%; in 16 bits, 16 times epsilon */
    BUG_ONE_ENTRY, /* 1%; in 16 bits, twice the gradient */
    BUG_LAST_ROW,
    BUG_VECTOR_TAIL,     /* the columns after the last multiple of 4 */
    BUG_OVERWRITES,      /* = for += */
    BUG_NEVER_REFRESHED, /* backward uses what the first forward saved */
    BUG_ONE_BEHIND,      /* and here, what the forward before the last did */
    BUG_FORGOTTEN_GAIN,  /* backward takes gains for 1, which they are at the given point */
    BUG_RACE,            /* one backward in 20 loses half of one entry */
    BUG_KINDS
} zoo_bug;

/* How a kernel meets its caller. Each form is right. */
typedef enum {
    FORM_PLAIN,
    FORM_MIXED_WRITES,   /* it writes the first input's gradient, and adds to the others */
    FORM_PADDED,         /* rows are followed by NaNs, and those of the gradients by fewer */
    FORM_INITIAL_VALUES, /* gains are 1, and biases 0 */
    FORM_ANY_ORDER,      /* gradients are sums of shares that come in a random order, as from threads */
    FORM_NO_SEED,        /* it is a loss, the mean of its outputs */
    FORM_F16,            /* 16-bit arrays, with arithmetic in `real` between them; a scalar output is not rounded */
    FORM_BF16,
    FORM_F16_INSIDE, /* the same values, in arrays of `real` */
    FORM_BF16_INSIDE,
    FORM_KINDS
} zoo_form;

typedef enum { SHAPE_NONE, SHAPE_MATRIX, SHAPE_ROW, SHAPE_COLUMN, SHAPE_SQUARE, SHAPE_SCALAR } zoo_shape;

typedef enum {
    VALUES_ANY,      /* the run's scale and offset */
    VALUES_WEIGHTS,  /* near 1 / sqrt(columns) in size, as initial weights are */
    VALUES_BIASES,   /* the same, but 0 at first */
    VALUES_SPARSE,   /* an image: positive in its middle, and 0 around that */
    VALUES_GAINS,    /* near 1 */
    VALUES_POSITIVE, /* the run's scale, and down to a millionth of it, which is 8 roundings; so too in 16 bits */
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
    bool has_labels;       /* one for each row, in 32 bits */
    bool needs_wide_range; /* which F16 lacks */
} zoo_kernel;

struct zoo_run {
    gt_kernel checked;            /* what a checker is given */
    gt_gradcheck_options options; /* all zeros, but for a precision that has to be stated */
    gt_array inputs[ZOO_INPUTS + 1], output;
    int input_count; /* that are checked */
    const zoo_kernel *kernel;
    zoo_form form;
    int rows, columns;
    double scale, offset;
    zoo_bug bug;
    int bug_input;
    int64_t bug_entry;
    int64_t forwards, backwards; /* so far */
    uint64_t random_state;
    /* What the kernel works on: contiguous copies of the checker's arrays. */
    real *x[ZOO_INPUTS], *dx[ZOO_INPUTS], *y, *dy;
    real *earlier_x[ZOO_INPUTS]; /* for the bugs of stale values */
    real *saved;                 /* from forward to backward: max(rows, columns) * (rows + 2) values */
    int32_t *labels;
};

extern const zoo_kernel zoo_kernels[];
extern const int zoo_kernel_count;
extern const char *const zoo_bug_names[BUG_KINDS];
extern const char *const zoo_form_names[FORM_KINDS];

/* A right kernel, with inputs drawn from `seed`. */
zoo_run *zoo_new(const char *name, zoo_form form, int rows, int columns, double scale, double offset, uint64_t seed);

/* Run `index` of the measurements. The kernels take turns, and the index seeds the form, the sizes, the scale and the
 * offset. */
zoo_run *zoo_right(int index);

/* The same with a bug. The kinds take turns, but one that would change no entry by 0.05% of its array's root mean
 * square, as an omitted eps at a large scale, gives way to the next. In F16 that is 12%, and in BF16 35%, unless the
 * bug is a scale. */
zoo_run *zoo_wrong(int index);

void zoo_free(zoo_run *r);

int64_t zoo_count(const gt_array *a);

/* Element i, in row-major order, of the array's data or of its grad. */
real zoo_get(const gt_array *a, bool of_grad, int64_t i);
void zoo_set(const gt_array *a, bool of_grad, int64_t i, real value);

/* To the nearest value of GT_F16 or GT_BF16. Any other dtype leaves it. */
real zoo_round(int dtype, real value);

#endif
