/* A Check test of a hand-written float32 layer norm, and the report on a bug that is planted in it. */
#include <gradtape/check.h>
#include <math.h>
#include <stdlib.h>

/* ---- The kernel: y = (x - mean) / sqrt(variance + eps) * weight + bias, for each row */

enum { MAX_ROWS = 5, MAX_COLUMNS = 35 };
static int rows, columns; /* in use; the rest of each row is padding */
static float x[MAX_ROWS][MAX_COLUMNS], weight[MAX_COLUMNS], bias[MAX_COLUMNS], y[MAX_ROWS][MAX_COLUMNS];
static float dx[MAX_ROWS][MAX_COLUMNS], dweight[MAX_COLUMNS], dbias[MAX_COLUMNS], dy[MAX_ROWS][MAX_COLUMNS];
static float mean[MAX_ROWS], rstd[MAX_ROWS]; /* saved for backward */
static bool forgets_weight;                  /* the bug, which does no harm while the weights are 1 */

static void forward(void *user) {
    (void)user;
    for (int r = 0; r < rows; r++) {
        float sum = 0;
        for (int c = 0; c < columns; c++) {
            sum += x[r][c];
        }
        mean[r] = sum / (float)columns;
        float squares = 0;
        for (int c = 0; c < columns; c++) {
            squares += (x[r][c] - mean[r]) * (x[r][c] - mean[r]);
        }
        rstd[r] = 1 / sqrtf(squares / (float)columns + 1e-5F);
        for (int c = 0; c < columns; c++) {
            y[r][c] = (x[r][c] - mean[r]) * rstd[r] * weight[c] + bias[c];
        }
    }
}

static void backward(void *user) {
    (void)user;
    for (int r = 0; r < rows; r++) {
        float sum = 0;
        float moment = 0;
        for (int c = 0; c < columns; c++) {
            const float xhat = (x[r][c] - mean[r]) * rstd[r];
            sum += dy[r][c] * weight[c];
            moment += dy[r][c] * weight[c] * xhat;
            dweight[c] += dy[r][c] * xhat;
            dbias[c] += dy[r][c];
        }
        for (int c = 0; c < columns; c++) {
            const float xhat = (x[r][c] - mean[r]) * rstd[r];
            const float gain = forgets_weight ? 1 : weight[c];
            dx[r][c] = rstd[r] * (dy[r][c] * gain - (sum + xhat * moment) / (float)columns);
        }
    }
}

/* ---- The test */

static gt_array matrix(const char *name, void *data, void *grad) {
    return (gt_array){.name = name,
                      .dtype = GT_F32,
                      .shape = GT_DIMS(rows, columns),
                      .data = data,
                      .grad = grad,
                      .strides = GT_DIMS(MAX_COLUMNS, 1)};
}

static gt_array parameter(const char *name, void *data, void *grad) {
    return (gt_array){
        .name = name, .dtype = GT_F32, .shape = GT_DIMS(columns), .data = data, .grad = grad, .accumulates = true};
}

START_TEST(layer_norm_has_the_right_gradients) {
    for (int i = 0; i < MAX_ROWS * MAX_COLUMNS; i++) {
        x[i / MAX_COLUMNS][i % MAX_COLUMNS] = sinf((float)i);
        weight[i % MAX_COLUMNS] = 1;
    }
    /* Small, odd shapes meet every vector tail, and in them one wrong entry stands out. */
    for (rows = 1; rows <= MAX_ROWS; rows += 2) {
        for (columns = 3; columns <= MAX_COLUMNS; columns += 16) {
            const gt_array inputs[] = {matrix("x", x, dx), parameter("weight", weight, dweight),
                                       parameter("bias", bias, dbias)};
            const gt_array output = matrix("y", y, dy);
            const gt_kernel kernel = {.forward = forward,
                                      .backward = backward,
                                      .inputs = inputs,
                                      .outputs = &output,
                                      .input_count = 3,
                                      .output_count = 1};
            gt_assert_gradcheck_kernel(&kernel, NULL);
        }
    }
}
END_TEST

/* ---- Runs the test twice: on the kernel as it is, and with the bug */

static int count_failures(const char *title) {
    Suite *suite = suite_create(title);
    TCase *tests = tcase_create("kernels");

    tcase_add_test(tests, layer_norm_has_the_right_gradients);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_NORMAL);
    const int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failures;
}

int main(void) {
    const int right = count_failures("a right layer norm");
    forgets_weight = true;
    const int wrong = count_failures("the same, with a planted bug");
    return right == 0 && wrong == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
