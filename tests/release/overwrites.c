/* Prints each write between an op and its backward pass that leaves the gradients right. It is built on the release's
 * op table, reads the release's fixtures of ops from its standard input, and runs with either library. */
#include <gradtape/gradtape.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_INPUTS = 4, NOTHING = -1, LINE_BYTES = 8192, WORD_BYTES = 64 };

/* As the release's op table declares them. The linker gathers its rows between these two symbols. */
typedef struct {
    const char *name;
    gt_function f;
} op_row;
extern const op_row *const first_row[] __asm__("__start_op_rows");
extern const op_row *const end_of_rows[] __asm__("__stop_op_rows");

typedef struct {
    const op_row *row;
    gt_tensor inputs[MAX_INPUTS]; /* floats are F64 */
    int count;
    gt_dtype real;
    bool strided;
    unsigned leaves; /* a bit for each input that requires a gradient */
    unsigned flags;
} trial;

static bool is_float(gt_tensor t) { return gt_dtype_of(t) <= GT_F64; }

static double next_number(void) {
    char word[WORD_BYTES];
    if (scanf("%63s", word) != 1) abort();
    return strtod(word, NULL);
}

static gt_tensor next_tensor(gt_context *ctx) {
    const gt_dtype dtype = (gt_dtype)next_number();
    gt_dims shape = {.count = (int)next_number()};
    for (int axis = 0; axis < shape.count; axis++) {
        shape.at[axis] = (int64_t)next_number();
    }
    const gt_tensor t = gt_empty(ctx, GT_F64, shape);
    double *values = gt_mutable_data(t, GT_F64);
    for (int64_t i = 0; i < gt_numel(t); i++) {
        values[i] = next_number();
    }
    return gt_cast(t, dtype);
}

static gt_tensor fresh_input(const trial *t, int i) {
    const gt_tensor x = gt_clone(is_float(t->inputs[i]) ? gt_cast(t->inputs[i], t->real) : t->inputs[i]);
    if (!t->strided) return x;
    return gt_squeeze(gt_narrow(gt_stack((gt_tensor[]){x, x}, 2, -1), -1, 0, 1), -1);
}

/* F64 values of t's shape, all different. */
static gt_tensor waves(gt_tensor t) {
    return gt_reshape(gt_cos(gt_arange(gt_context_of(t), GT_F64, 1, (double)gt_numel(t) + 1, 1)), gt_shape(t));
}

/* A weighted sum of the gradients, or NaN on an error. `written` is an input, `count` for the result, or NOTHING. */
static double digest(gt_context *ctx, const trial *t, int written) {
    const gt_scope scope = gt_scope_begin(ctx);
    gt_tensor x[MAX_INPUTS + 1];
    gt_tensor leaves[MAX_INPUTS];
    int leaf_count = 0;
    for (int i = 0; i < t->count; i++) {
        x[i] = fresh_input(t, i);
        if (t->leaves >> i & 1) leaves[leaf_count++] = gt_require_grad(x[i]);
    }
    const gt_tensor y = t->row->f(x, NULL);
    x[t->count] = y;
    if (written != NOTHING) gt_copy(x[written], gt_scalar_like(x[written], is_float(x[written]) ? 3 : 0));
    gt_tensor grads[MAX_INPUTS];
    gt_gradients(y, gt_cast(waves(y), gt_dtype_of(y)), leaves, leaf_count, grads, t->flags);
    double sum = 0;
    for (int i = 0; i < leaf_count && !gt_error(ctx); i++) {
        sum += (i + 1) * gt_item(gt_sum(gt_mul(gt_cast(grads[i], GT_F64), waves(grads[i])), GT_ALL_AXES, false));
    }
    if (gt_error(ctx)) sum = NAN;
    gt_clear_error(ctx);
    gt_scope_end(scope);
    return sum;
}

static void print_harmless_writes(gt_context *ctx, const trial *t) {
    const double right = digest(ctx, t, NOTHING);
    for (int written = 0; written <= t->count; written++) {
        if (digest(ctx, t, written) != right) continue;
        printf("%s: dtype %d, strided %d, leaves %#x, flags %u, tensor %d\n", t->row->name, (int)t->real, t->strided,
               t->leaves, t->flags, written);
    }
}

static void try_row(gt_context *ctx, const op_row *row, int count) {
    trial t = {.row = row, .count = count};
    for (int i = 0; i < count; i++) {
        t.inputs[i] = next_tensor(ctx);
    }
    for (t.leaves = 1; t.leaves < 1U << count; t.leaves++) {
        for (int form = 0; form < 8; form++) {
            t.real = form & 1 ? GT_F64 : GT_F32;
            t.strided = form & 2;
            t.flags = form & 4 ? GT_CREATE_GRAPH : 0;
            print_harmless_writes(ctx, &t);
        }
    }
}

int main(void) {
    gt_context *ctx = gt_context_new(&(gt_options){.threads = 1});
    static char line[LINE_BYTES];
    long tried = 0;
    while (fgets(line, sizeof line, stdin)) {
        for (const op_row *const *row = first_row; row < end_of_rows; row++) {
            const size_t length = strlen((*row)->name);
            if (strncmp(line, (*row)->name, length) != 0 || line[length] != ' ') continue;
            try_row(ctx, *row, (int)strtol(line + length, NULL, 10));
            tried++;
        }
    }
    gt_context_free(ctx);
    return tried == end_of_rows - first_row ? EXIT_SUCCESS : EXIT_FAILURE;
}
