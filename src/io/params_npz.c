/* A file of its own, so that a static program which loads only safetensors need not link libzip. */
#include "io/params.h"

gt_status gt_load_params_npz(const char *path, gt_params *params, const gt_load_options *options) {
    archive a = {.file = on_disk(NULL, __func__, path), .format = &gt__npz};
    return gt__load_model(&a, &(model_parts){.params = params}, options);
}
