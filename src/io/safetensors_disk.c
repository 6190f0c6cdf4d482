/* Named tensors in safetensors files on the disk. */
#include "io/safetensors.h"

gt_status gt__save_to_disk(file *f, const gt_named *tensors, int count, json_t *metadata) {
    if (!gt__check_named(f, tensors, count)) return gt_error(f->ctx);
    draft d = {.file = *f};
    const safetensors_layout layout = gt__lay_out(f, tensors, count, metadata);
    if (gt__start_draft(&d)) gt__write_header(&d.file, &layout);
    json_decref(layout.header);
    gt__write_data(&d.file, tensors, count);
    return gt__end_draft(&d);
}

gt_status gt_save_safetensors(const char *path, const gt_named *tensors, int count) {
    file f = on_disk(NULL, __func__, path);
    return gt__save_to_disk(&f, tensors, count, NULL);
}

gt_status gt_load_safetensors(const char *path, const gt_named *tensors, int count) {
    archive a = {.file = on_disk(NULL, __func__, path), .format = &gt__safetensors};
    return gt__load_archive(&a, tensors, count);
}

gt_status gt_list_safetensors(gt_context *ctx, const char *path, gt_file_visitor visit, void *user) {
    archive a = {.file = on_disk(ctx, __func__, path), .format = &gt__safetensors};
    return gt__visit_archive(&a, false, visit, user);
}

gt_status gt_load_all_safetensors(gt_context *ctx, const char *path, gt_file_visitor visit, void *user) {
    archive a = {.file = on_disk(ctx, __func__, path), .format = &gt__safetensors};
    return gt__visit_archive(&a, true, visit, user);
}

gt_tensor gt_load_one_safetensors(gt_context *ctx, const char *path, const char *name) {
    archive a = {.file = on_disk(ctx, __func__, path), .format = &gt__safetensors};
    return gt__load_one(&a, name);
}
