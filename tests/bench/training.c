/* Training steps of whole models. In "NAME:wrapped" the batch lies in the user's own memory. */
#include "users_models.h"
#include "workload.h"

#include <stdlib.h>
#include <string.h>

void model_step(const workload *w) { train_step(&w->model); }

static void wrap_batch(model *m) {
    const gt_tensor owned = m->x;
    const gt_dtype dtype = gt_dtype_of(owned);
    void *data = calloc((size_t)gt_numel(owned), sizeof(double));
    gt_read(owned, dtype, data, gt_numel(owned));
    m->x = gt_wrap(m->ctx, dtype, gt_shape(owned), data, free, data);
    gt_release(owned);
}

bool prepare_model(workload *w, const request *r) {
    static const struct {
        const char *name;
        void (*build)(model *m);
        int64_t batch, length;
        bool grows_in_length;
    } models[] = {
        {"tiny_mlp", build_tiny_mlp, .batch = 32},
        {"mlp", build_mlp, .batch = 64},
        {"cnn", build_cnn, .batch = 64, .length = 28},
        {"gru", build_gru, .batch = 16, .length = 64, .grows_in_length = true},
        {"transformer", build_transformer, .batch = 16, .length = 64},
        {"resnet", build_resnet, .batch = 32, .length = 32},
        {"mobilenet", build_mobilenet, .batch = 16, .length = 64},
        {"tcn", build_tcn, .batch = 16, .length = 256},
        {"lstm", build_lstm, .batch = 32, .length = 64},
        {"llama", build_llama, .batch = 4, .length = 256},
        {"pinn", build_pinn, .batch = 1024},
        {"vae", build_vae, .batch = 128},
        {"recommender", build_recommender, .batch = 256},
        {"online", build_online, .batch = 1},
        {"mlp_1", build_narrow_mlp, .batch = 1},
    };
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        if (strcmp(models[i].name, r->kind) != 0) continue;
        w->model.batch = models[i].batch * (models[i].grows_in_length ? 1 : r->times);
        w->model.length = models[i].length * (models[i].grows_in_length ? r->times : 1);
        models[i].build(&w->model);
        if (strcmp(r->variant, "wrapped") == 0) wrap_batch(&w->model);
        w->step = model_step;
        return true;
    }
    return false;
}
