/* Parameter sets in safetensors files on the disk. */
#include "io/params.h"

gt_status gt_save_params(const char *path, gt_params *params) {
    file f = on_disk(NULL, __func__, path);
    return gt__save_model(&f, &(model_parts){.params = params}, gt__save_to_disk);
}

gt_status gt_save_training(const char *path, gt_params *params, gt_optimizer *optimizer) {
    file f = on_disk(NULL, __func__, path);
    const model_parts parts = {.params = params, .training = true, .optimizer = optimizer};
    return gt__save_model(&f, &parts, gt__save_to_disk);
}

gt_status gt_load_params(const char *path, gt_params *params, const gt_load_options *options) {
    archive a = {.file = on_disk(NULL, __func__, path), .format = &gt__safetensors};
    return gt__load_model(&a, &(model_parts){.params = params}, options);
}

gt_status gt_load_training(const char *path, gt_params *params, gt_optimizer *optimizer,
                           const gt_load_options *options) {
    archive a = {.file = on_disk(NULL, __func__, path), .format = &gt__safetensors};
    return gt__load_model(&a, &(model_parts){.params = params, .training = true, .optimizer = optimizer}, options);
}
