/* A Check test of a hand-written float32 layer norm, and the report on a bug that is planted in it. */
#include <gradtape/check.h>
#include <math.h>
#include <stdlib.h>

/* ---- The kernel: y = (x - mean) / sqrt(variance + eps) * weight + bias, for each row */

enum { ROWS = 64, COLUMNS = 768 };
static float x[ROWS][COLUMNS], weight[COLUMNS], bias[COLUMNS], y[ROWS][COLUMNS];
static float dx[ROWS][COLUMNS], dweight[COLUMNS], dbias[COLUMNS], dy[ROWS][COLUMNS];
static float mean[ROWS], rstd[ROWS]; /* saved for backward */
static int dx_rows = ROWS;           /* the bug is to stop one short */

static void forward(void *user) {
    (void)user;
    for (int r = 0; r < ROWS; r++) {
        float sum = 0;
        for (int c = 0; c < COLUMNS; c++) {
            sum += x[r][c];
        }
        mean[r] = sum / COLUMNS;
        float squares = 0;
        for (int c = 0; c < COLUMNS; c++) {
            squares += (x[r][c] - mean[r]) * (x[r][c] - mean[r]);
        }
        rstd[r] = 1 / sqrtf(squares / COLUMNS + 1e-5F);
        for (int c = 0; c < COLUMNS; c++) {
            y[r][c] = (x[r][c] - mean[r]) * rstd[r] * weight[c] + bias[c];
        }
    }
}

static void backward(void *user) {
    (void)user;
    for (int r = 0; r < ROWS; r++) {
        float sum = 0;
        float moment = 0;
        for (int c = 0; c < COLUMNS; c++) {
            const float xhat = (x[r][c] - mean[r]) * rstd[r];
            sum += dy[r][c] * weight[c];
            moment += dy[r][c] * weight[c] * xhat;
            dweight[c] += dy[r][c] * xhat;
            dbias[c] += dy[r][c];
        }
        for (int c = 0; r < dx_rows && c < COLUMNS; c++) {
            const float xhat = (x[r][c] - mean[r]) * rstd[r];
            dx[r][c] += rstd[r] * (dy[r][c] * weight[c] - (sum + xhat * moment) / COLUMNS);
        }
    }
}

/* ---- The test */

START_TEST(layer_norm_has_the_right_gradients) {
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        x[i / COLUMNS][i % COLUMNS] = sinf((float)i);
        weight[i % COLUMNS] = 1 + cosf((float)i) / 2;
    }
    const gt_array inputs[] = {
        {.name = "x", .dtype = GT_F32, .shape = GT_DIMS(ROWS, COLUMNS), .data = x, .grad = dx},
        {.name = "weight", .dtype = GT_F32, .shape = GT_DIMS(COLUMNS), .data = weight, .grad = dweight},
        {.name = "bias", .dtype = GT_F32, .shape = GT_DIMS(COLUMNS), .data = bias, .grad = dbias}};
    const gt_array output = {.name = "y", .dtype = GT_F32, .shape = GT_DIMS(ROWS, COLUMNS), .data = y, .grad = dy};
    const gt_kernel kernel = {.forward = forward,
                              .backward = backward,
                              .inputs = inputs,
                              .outputs = &output,
                              .input_count = 3,
                              .output_count = 1,
                              .accumulates = true};
    gt_assert_gradcheck_kernel(&kernel, NULL);
}
END_TEST

/* ---- Runs the test twice: on the kernel as it is, and with the bug */

static int count_failures(const char *title) {
    Suite *suite = suite_create(title);
    TCase *tests = tcase_create("kernels");
    tcase_set_timeout(tests, 0);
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
    dx_rows = ROWS - 1;
    const int wrong = count_failures("the same, with a planted bug");
    return right == 0 && wrong == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
