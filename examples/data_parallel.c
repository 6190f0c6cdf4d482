/* Data-parallel training over MPI: mpirun -n 2 data_parallel.
 * Each rank takes its share of every batch, and the gradients are averaged before each step. Then the same training
 * runs in one process on whole batches, and the two must agree to rounding. */
#include <gradtape/gradtape.h>
#include <math.h>
#include <mpi.h>

enum { INPUTS = 4, HIDDEN = 32, PER_RANK = 32, STEPS = 300, WEIGHTS = (INPUTS + 2) * HIDDEN + 1 };

/* A rank that stopped by itself would leave the others waiting. */
static void abort_all(void *user, gt_status status, const char *message) {
    (void)user;
    fprintf(stderr, "%s\n", message);
    MPI_Abort(MPI_COMM_WORLD, (int)status);
}

/* One message carries all the gradients. */
static void average_gradients(gt_params *model, int ranks) {
    double grads[WEIGHTS];
    gt_params_read_grads(model, GT_F64, grads, WEIGHTS);
    MPI_Allreduce(MPI_IN_PLACE, grads, WEIGHTS, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < WEIGHTS; i++) {
        grads[i] /= ranks;
    }
    gt_params_write_grads(model, GT_F64, grads, WEIGHTS);
}

/* Trains on share `rank` of `ranks`, and returns the last loss. One seed gives all the same weights and batches. */
static double train(int64_t batch, int rank, int ranks, double *weights) {
    gt_context *ctx = gt_context_new(&(gt_options){.threads = 1, .seed = 1, .on_error = abort_all});
    gt_params *model = gt_params_new(ctx, GT_F64);
    const gt_layer fc1 = gt_params_linear(model, INPUTS, HIDDEN, 0, "fc1");
    const gt_layer fc2 = gt_params_linear(model, HIDDEN, 1, 0, "fc2");
    gt_optimizer *sgd = gt_params_sgd(model, NULL, (gt_sgd_options){.lr = 0.05, .momentum = 0.9});
    double last = NAN;
    for (int step = 0; step < STEPS; step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor all = gt_uniform(ctx, GT_F64, GT_DIMS(batch, INPUTS), -1, 1);
        const gt_tensor x = gt_narrow(all, 0, rank * (batch / ranks), batch / ranks);
        const gt_tensor target = gt_sin(gt_sum(x, GT_DIMS(1), true));
        const gt_tensor hidden = gt_tanh(gt_linear(x, fc1.weight, fc1.bias));
        const gt_tensor loss = gt_mse_loss(gt_linear(hidden, fc2.weight, fc2.bias), target);
        gt_optimizer_zero_grad(sgd);
        gt_backward(loss);
        if (ranks > 1) average_gradients(model, ranks);
        gt_optimizer_step(sgd);
        last = gt_item(loss);
        gt_scope_end(scope);
    }
    gt_params_read(model, GT_F64, weights, WEIGHTS);
    gt_context_free(ctx);
    return last;
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    double together[WEIGHTS] = {0};
    double alone[WEIGHTS] = {0};
    double difference = 0;
    train((int64_t)PER_RANK * ranks, rank, ranks, together);
    if (rank == 0) {
        const double loss = train((int64_t)PER_RANK * ranks, 0, 1, alone);
        for (int i = 0; i < WEIGHTS; i++) {
            difference += fabs(together[i] - alone[i]);
        }
        printf("ranks: %d, loss %.4f; their weights differ from one process's by %.1e in all\n", ranks, loss,
               difference);
    }
    MPI_Finalize();
    return difference < 1e-10 ? 0 : 1;
}
