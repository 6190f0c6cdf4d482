/* Data-parallel training over MPI: mpirun -n 2 data_parallel.
 * Each rank takes its share of every batch, and the gradients are averaged before each step. Then the same training
 * runs in one process on whole batches, and the two must agree to rounding. */
#include <gradtape/gradtape.h>
#include <math.h>
#include <mpi.h>

enum { INPUTS = 4, HIDDEN = 32, PER_RANK = 32, STEPS = 300, PARAMS = 4, WEIGHTS = (INPUTS + 2) * HIDDEN + 1 };

/* A rank that stopped by itself would leave the others waiting. */
static void abort_all(void *user, gt_status status, const char *message) {
    (void)user;
    fprintf(stderr, "%s\n", message);
    MPI_Abort(MPI_COMM_WORLD, (int)status);
}

static void average_gradients(const gt_tensor *params, int ranks) {
    for (int i = 0; i < PARAMS; i++) {
        const gt_tensor grad = gt_grad(params[i]); /* writes to it reach the optimizer */
        MPI_Allreduce(MPI_IN_PLACE, gt_mutable_data(grad, GT_F64), (int)gt_numel(grad), MPI_DOUBLE, MPI_SUM,
                      MPI_COMM_WORLD);
        gt_copy(grad, gt_scale(grad, 1.0 / ranks));
    }
}

/* Trains on share `rank` of `ranks`, and returns the last loss. One seed gives all the same weights and batches. */
static double train(int64_t batch, int rank, int ranks, double *weights) {
    gt_context *ctx = gt_context_new(&(gt_options){.threads = 1, .seed = 1, .on_error = abort_all});
    gt_tensor p[PARAMS];
    p[0] = gt_require_grad(gt_xavier_uniform(ctx, GT_F64, GT_DIMS(HIDDEN, INPUTS), 1));
    p[1] = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(HIDDEN), 0));
    p[2] = gt_require_grad(gt_xavier_uniform(ctx, GT_F64, GT_DIMS(1, HIDDEN), 1));
    p[3] = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(1), 0));
    gt_optimizer *sgd = gt_sgd_new(p, PARAMS, (gt_sgd_options){.lr = 0.05, .momentum = 0.9});
    double last = NAN;
    for (int step = 0; step < STEPS; step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor all = gt_uniform(ctx, GT_F64, GT_DIMS(batch, INPUTS), -1, 1);
        const gt_tensor x = gt_narrow(all, 0, rank * (batch / ranks), batch / ranks);
        const gt_tensor target = gt_sin(gt_sum(x, GT_DIMS(1), true));
        const gt_tensor loss = gt_mse_loss(gt_linear(gt_tanh(gt_linear(x, p[0], p[1])), p[2], p[3]), target);
        gt_optimizer_zero_grad(sgd);
        gt_backward(loss);
        if (ranks > 1) average_gradients(p, ranks);
        gt_optimizer_step(sgd);
        last = gt_item(loss);
        gt_scope_end(scope);
    }
    for (int i = 0; i < PARAMS; weights += gt_numel(p[i++]))
        gt_read(p[i], GT_F64, weights, gt_numel(p[i]));
    gt_context_free(ctx);
    return last;
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    double together[WEIGHTS] = {0}, alone[WEIGHTS] = {0}, difference = 0;
    train((int64_t)PER_RANK * ranks, rank, ranks, together);
    if (rank == 0) {
        const double loss = train((int64_t)PER_RANK * ranks, 0, 1, alone);
        for (int i = 0; i < WEIGHTS; i++)
            difference += fabs(together[i] - alone[i]);
        printf("ranks: %d, loss %.4f; their weights differ from one process's by %.1e in all\n", ranks, loss,
               difference);
    }
    MPI_Finalize();
    return difference < 1e-10 ? 0 : 1;
}
