/* Parameter sets as safetensors in the user's memory. */
#include "io/memory.h"
#include "io/params.h"

gt_status gt_save_params_memory(void *buffer, size_t capacity, size_t *size, gt_params *params) {
    user_memory memory = memory_to_write(buffer, capacity, size);
    file f = in_memory(NULL, __func__, &memory);
    return gt__save_model(&f, &(model_parts){.params = params}, gt__save_to_memory);
}

gt_status gt_save_training_memory(void *buffer, size_t capacity, size_t *size, gt_params *params,
                                  gt_optimizer *optimizer) {
    user_memory memory = memory_to_write(buffer, capacity, size);
    file f = in_memory(NULL, __func__, &memory);
    const model_parts parts = {.params = params, .training = true, .optimizer = optimizer};
    return gt__save_model(&f, &parts, gt__save_to_memory);
}

gt_status gt_load_params_memory(const void *data, size_t size, gt_params *params, const gt_load_options *options) {
    user_memory memory = {.data = data, .size = size};
    archive a = {.file = in_memory(NULL, __func__, &memory), .format = &gt__safetensors};
    return gt__load_model(&a, &(model_parts){.params = params}, options);
}

gt_status gt_load_training_memory(const void *data, size_t size, gt_params *params, gt_optimizer *optimizer,
                                  const gt_load_options *options) {
    user_memory memory = {.data = data, .size = size};
    archive a = {.file = in_memory(NULL, __func__, &memory), .format = &gt__safetensors};
    return gt__load_model(&a, &(model_parts){.params = params, .training = true, .optimizer = optimizer}, options);
}
