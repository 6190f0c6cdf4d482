/* Derivatives on short last axes, in F64. `ba` and `llsq` are problems of the GradBench suite.
 * derivatives_peer.py has the same problems, on the same data. */
#include "workload.h"

#include <string.h>

enum { MAX_RESULTS = 4 };

#define LAST_AXIS GT_DIMS(-1)

static gt_tensor uniform(const model *m, gt_dims shape, double low, double high) {
    return gt_uniform(m->ctx, GT_F64, shape, low, high);
}

static gt_tensor one_minus(gt_tensor x) { return gt_add_scalar(gt_neg(x), 1); }
static gt_tensor columns(gt_tensor x, int64_t start, int64_t count) { return gt_narrow(x, -1, start, count); }
static gt_tensor rolled(gt_tensor x, int64_t shift) { return gt_roll(x, GT_DIMS(shift), LAST_AXIS); }

static gt_tensor cross(gt_tensor a, gt_tensor b) {
    return gt_sub(gt_mul(rolled(a, -1), rolled(b, 1)), gt_mul(rolled(a, 1), rolled(b, -1)));
}

/* Like each problem, it returns the number of its results. */
static int value_and_gradients(const model *m, gt_tensor value, gt_tensor *results) {
    results[0] = value;
    gt_gradients(value, GT_NONE, m->params, m->count, results + 1, 0);
    return 1 + m->count;
}

/* ---- Bundle adjustment: the residuals and their sparse Jacobian, which has a block of [2, 15] for each observation.
 * A camera is a rotation vector, a centre, a focal length, a principal point and two terms of radial distortion. */

enum { CAMERA_COUNT = 49, POINT_COUNT = 7776, OBSERVATIONS = 31843 };
enum { ROTATION = 0, CENTRE = 3, FOCAL_LENGTH = 6, PRINCIPAL_POINT = 7, DISTORTION = 9, CAMERA_WIDTH = 11 };
enum { CAMERAS, POINTS, WEIGHTS, BA_PARAMS }; /* the params */
enum { WHICH_CAMERA, WHICH_POINT, SEEDS };    /* the buffers */

/* Rodrigues' formula, for rotation vectors that are not 0. */
static gt_tensor rotate(gt_tensor rotation, gt_tensor x) {
    const gt_tensor angle = gt_reduce(rotation, GT_REDUCE_L2, LAST_AXIS, true, 1);
    const gt_tensor axis = gt_div(rotation, angle);
    const gt_tensor cosine = gt_cos(angle);
    const gt_tensor in_plane = gt_add(gt_mul(x, cosine), gt_mul(cross(axis, x), gt_sin(angle)));
    const gt_tensor along = gt_sum(gt_mul(axis, x), LAST_AXIS, true);
    return gt_add(in_plane, gt_mul(axis, gt_mul(along, one_minus(cosine))));
}

static gt_tensor project(gt_tensor camera, gt_tensor point) {
    const gt_tensor local = rotate(columns(camera, ROTATION, 3), gt_sub(point, columns(camera, CENTRE, 3)));
    const gt_tensor flat = gt_div(columns(local, 0, 2), columns(local, 2, 1));
    const gt_tensor square = gt_reduce(flat, GT_REDUCE_SUMSQ, LAST_AXIS, true, 1);
    const gt_tensor bend = gt_add(columns(camera, DISTORTION, 1), gt_mul(columns(camera, DISTORTION + 1, 1), square));
    const gt_tensor zoom = gt_mul(gt_add_scalar(gt_mul(square, bend), 1), columns(camera, FOCAL_LENGTH, 1));
    return gt_add(gt_mul(flat, zoom), columns(camera, PRINCIPAL_POINT, 2));
}

static int ba(const model *m, gt_tensor *results) {
    const gt_tensor camera = gt_index_select(m->params[CAMERAS], 0, m->buffers[WHICH_CAMERA]);
    const gt_tensor point = gt_index_select(m->params[POINTS], 0, m->buffers[WHICH_POINT]);
    const gt_tensor weights = m->params[WEIGHTS];
    const gt_tensor residual = gt_mul(weights, gt_sub(project(camera, point), m->y));
    const gt_tensor inputs[BA_PARAMS] = {camera, point, weights};
    gt_tensor rows[2];
    for (int row = 0; row < 2; row++) {
        gt_tensor blocks[BA_PARAMS];
        const gt_tensor seed = gt_expand(gt_select(m->buffers[SEEDS], 0, row), gt_shape(residual));
        gt_gradients(residual, seed, inputs, BA_PARAMS, blocks, row == 0 ? GT_RETAIN_GRAPH : 0);
        rows[row] = gt_cat(blocks, BA_PARAMS, 1);
    }
    const gt_tensor penalty = one_minus(gt_mul(weights, weights));
    results[0] = residual;
    results[1] = penalty;
    results[2] = gt_stack(rows, 2, 1);
    gt_gradients(total(penalty), GT_NONE, &weights, 1, &results[3], 0);
    return 4;
}

static void add_scene(model *m) {
    add_param(m, uniform(m, GT_DIMS(CAMERA_COUNT, CAMERA_WIDTH), 0.05, 0.3));
    add_param(m, uniform(m, GT_DIMS(POINT_COUNT, 3), 2, 3));
    add_param(m, uniform(m, GT_DIMS(OBSERVATIONS, 1), 0.2, 1));
    m->y = uniform(m, GT_DIMS(OBSERVATIONS, 2), -1, 1);
    const gt_tensor each = gt_arange(m->ctx, GT_I64, 0, OBSERVATIONS, 1);
    m->buffers[WHICH_CAMERA] = gt_remainder(each, gt_scalar_like(each, CAMERA_COUNT));
    m->buffers[WHICH_POINT] = gt_remainder(each, gt_scalar_like(each, POINT_COUNT));
    m->buffers[SEEDS] = gt_eye(m->ctx, GT_F64, 2, 2);
}

/* ---- Free rigid bodies, each with an attitude of [3, 3]: a weighted sum of the last attitudes */

enum { BODIES = 1000, RIGID_STEPS = 20 };
enum { SPIN, INERTIA }; /* the params */

static const double RIGID_TIME_STEP = 0.01;

static gt_tensor skew_matrices(gt_tensor vectors, gt_tensor zero) {
    gt_tensor v[3];
    gt_unbind(vectors, 1, v, 3);
    const gt_tensor entries[] = {zero, gt_neg(v[2]), v[1], v[2], zero, gt_neg(v[0]), gt_neg(v[1]), v[0], zero};
    return gt_reshape(gt_stack(entries, 9, 1), GT_DIMS(-1, 3, 3));
}

static int rigid(const model *m, gt_tensor *results) {
    const gt_tensor inertia = m->params[INERTIA];
    const gt_tensor zero = gt_full(m->ctx, GT_F64, GT_DIMS(BODIES), 0);
    gt_tensor spin = m->params[SPIN];
    gt_tensor attitude = gt_eye(m->ctx, GT_F64, 3, 3);
    for (int step = 0; step < RIGID_STEPS; step++) {
        spin = add_scaled(spin, RIGID_TIME_STEP, gt_div(cross(gt_mul(inertia, spin), spin), inertia));
        attitude = add_scaled(attitude, RIGID_TIME_STEP, gt_matmul(attitude, skew_matrices(spin, zero)));
    }
    return value_and_gradients(m, total(gt_mul(attitude, m->y)), results);
}

static void add_bodies(model *m) {
    add_param(m, uniform(m, GT_DIMS(BODIES, 3), -1, 1));
    add_param(m, uniform(m, GT_DIMS(BODIES, 3), 1, 2));
    m->y = uniform(m, GT_DIMS(BODIES, 3, 3), -1, 1);
}

/* ---- Least squares of a polynomial against sign(t), for t from -1 to 1 */

enum { TERMS = 128, SAMPLES = 1024 };

static int llsq(const model *m, gt_tensor *results) {
    const gt_tensor t = gt_add_scalar(gt_scale(gt_arange(m->ctx, GT_F64, 0, SAMPLES, 1), 2.0 / (SAMPLES - 1)), -1);
    const gt_tensor powers = gt_pow(gt_unsqueeze(t, 1), gt_arange(m->ctx, GT_F64, 0, TERMS, 1));
    const gt_tensor misfit = gt_sub(gt_sign(t), gt_matmul(powers, m->params[0]));
    return value_and_gradients(m, gt_reduce(misfit, GT_REDUCE_SUMSQ, LAST_AXIS, false, 0.5), results);
}

static void add_coefficients(model *m) { add_param(m, uniform(m, GT_DIMS(TERMS), 0, 1)); }

/* ---- */

static int (*chosen)(const model *m, gt_tensor *results);

static void solve(const workload *w) {
    gt_tensor results[MAX_RESULTS];
    const gt_scope scope = gt_scope_begin(w->model.ctx);
    chosen(&w->model, results);
    gt_scope_end(scope);
}

static double checksum(const model *m) {
    gt_tensor results[MAX_RESULTS];
    const gt_scope scope = gt_scope_begin(m->ctx);
    const double product = product_of_norms(results, chosen(m, results));
    gt_scope_end(scope);
    return product;
}

bool prepare_derivative(workload *w, const request *r) {
    static const struct {
        const char *name;
        int (*problem)(const model *m, gt_tensor *results);
        void (*add_inputs)(model *m);
    } problems[] = {
        {"ba", ba, add_scene},
        {"rigid", rigid, add_bodies},
        {"llsq", llsq, add_coefficients},
    };
    for (size_t i = 0; i < sizeof problems / sizeof *problems; i++) {
        if (strcmp(problems[i].name, r->kind) != 0) continue;
        if (strcmp(r->variant, "replayed") == 0) {
            gt_fail(w->model.ctx, GT_ERROR_ARGUMENT, "%s keeps no results, so a replay would skip its work", r->kind);
        }
        chosen = problems[i].problem;
        problems[i].add_inputs(&w->model);
        w->step = solve;
        w->checksum = checksum(&w->model);
        return true;
    }
    return false;
}
