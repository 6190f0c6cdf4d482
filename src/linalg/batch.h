/* Batches of F64 matrices that are worked on in place.
 *
 * LU, Cholesky and substitution halve their matrices, leave the bulk of the arithmetic to gt_matmul, and do the narrow
 * blocks at the bottom in plain loops. Each step covers the whole batch. docs/science.md says why not LAPACK. */
#ifndef GT_LINALG_BATCH_H
#define GT_LINALG_BATCH_H

#include <float.h>
#include <gradtape/gradtape.h>

/* As in the core: only debug and sanitizer builds check it, so that the installed library never aborts. */
#ifdef CHECK_INVARIANTS
#undef NDEBUG
#include <assert.h>
#define INVARIANT(condition) assert(condition)
#else
#define INVARIANT(condition) ((void)sizeof(!(condition)))
#endif

static inline double epsilon_of(gt_dtype dtype) { return dtype == GT_F32 ? FLT_EPSILON : DBL_EPSILON; }

/* Where the matrices of a view [..., rows, cols] lie. `count` is 0 if the view is empty or an error stands. */
typedef struct {
    gt_dims shape, strides;
    int64_t count, rows, cols;
} batch;

/* One of them; it borrows the tensor's storage. */
typedef struct {
    double *data;
    int64_t row_step, col_step;
} matrix;

static inline double *at(matrix m, int64_t row, int64_t col) { return m.data + row * m.row_step + col * m.col_step; }

/* Matrix `entry` of a row-major [count, rows, cols]. */
static inline matrix dense_matrix(double *all, int64_t entry, int64_t rows, int64_t cols) {
    return (matrix){.data = all + entry * rows * cols, .row_step = cols, .col_step = 1};
}

/* The block that starts at this element. */
static inline matrix from(matrix m, int64_t row, int64_t col) {
    m.data = at(m, row, col);
    return m;
}

static inline matrix flipped(matrix m) {
    return (matrix){.data = m.data, .row_step = m.col_step, .col_step = m.row_step};
}

void gt__copy_matrix(matrix to, matrix from, int64_t rows, int64_t cols);
void gt__fill_matrix(matrix m, int64_t rows, int64_t cols, double value);
void gt__exchange_rows(matrix m, int64_t cols, int64_t i, int64_t j);

/* The largest magnitude; infinite if there is a NaN. */
double gt__largest_in(matrix m, int64_t rows, int64_t cols);

batch gt__batch_of(gt_tensor t);

/* The elements from the view's first to the first of matrix `entry`, counted in row-major order. */
int64_t gt__entry_offset(const batch *b, int64_t entry);

/* The first matrix of an F64 view. Write only to working copies, as the tape does not see it. */
matrix gt__first_matrix(gt_tensor t);

static inline matrix matrix_at(matrix first, const batch *b, int64_t entry) {
    first.data += gt__entry_offset(b, entry);
    return first;
}

/* For messages: "the matrix", or "the matrix at batch entry [1, 2]". */
typedef struct {
    char text[160];
} entry_name;

entry_name gt__entry_name(const batch *b, int64_t entry);

/* The shape of a usable t with other lengths for its last two axes. */
gt_dims gt__with_matrices(gt_tensor t, int64_t rows, int64_t cols);

/* The shape of a usable t without its last `count` axes. */
gt_dims gt__without_axes(gt_tensor t, int count);

/* An op works on contiguous F64 copies without history. It makes room for those that it returns, and does all else in
 * a gt_raw_kernel, so that it can be replayed. */
gt_tensor gt__working_room(gt_tensor like);
void gt__copy_into(gt_tensor room, gt_tensor t);
gt_tensor gt__working_copy(gt_tensor t);

/* t itself, or else a working copy. */
static inline gt_tensor in_f64(gt_tensor t) { return gt_dtype_of(t) == GT_F64 ? t : gt__working_copy(t); }

/* t's elements as row-major doubles that last as long as the current scope; NULL on an error. */
static inline const double *doubles_of(gt_tensor t) { return gt_data(gt_contiguous(in_f64(t)), GT_F64); }

/* For a gt_raw_kernel's fields, and a gt_closure's. */
#define TENSOR_COUNT(...) (int)(sizeof((gt_tensor[]){__VA_ARGS__}) / sizeof(gt_tensor))
#define OUTPUTS(...) .outputs = (gt_tensor[]){__VA_ARGS__}, .output_count = TENSOR_COUNT(__VA_ARGS__)
#define INPUTS(...) .inputs = (gt_tensor[]){__VA_ARGS__}, .input_count = TENSOR_COUNT(__VA_ARGS__)
#define SAVED(...) .saved = (gt_tensor[]){__VA_ARGS__}, .saved_count = TENSOR_COUNT(__VA_ARGS__)
#define STATE(object) .state = &(object), .state_size = sizeof(object)

/* A working copy as a result; in F64 they share their storage. */
gt_tensor gt__rounded_to(gt_tensor t, gt_dtype dtype);

/* Where to cut n rows or columns in two. */
int64_t gt__halfway(int64_t n);

/* c -= a b, in place. */
void gt__subtract_product(gt_tensor c, gt_tensor a, gt_tensor b);

/* A view, in t's dtype. */
static inline gt_tensor zeros_like(gt_tensor t, gt_dims shape) { return gt_expand(gt_scalar_like(t, 0), shape); }

static inline gt_tensor transposed(gt_tensor t) { return gt_transpose(t, -2, -1); }
static inline gt_tensor rows_of(gt_tensor t, int64_t start, int64_t count) { return gt_narrow(t, -2, start, count); }
static inline gt_tensor cols_of(gt_tensor t, int64_t start, int64_t count) { return gt_narrow(t, -1, start, count); }
static inline gt_tensor diagonal_of(gt_tensor t) { return gt_diagonal(t, 0, -2, -1); }

/* The four blocks of a matrix whose top left one is `cut` by `cut`. */
typedef struct {
    gt_tensor top_left, top_right, bottom_left, bottom_right;
} quarters;

quarters gt__quarters_of(gt_tensor t, int64_t cut);

#endif
