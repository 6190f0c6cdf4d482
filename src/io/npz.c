/* NumPy's .npz. The format itself is in npz_libzip.c or, in a build without libzip, npz_absent.c. */
#include "io/archive.h"

gt_status gt_load_npz(const char *path, const gt_named *tensors, int count) {
    archive a = {.file = on_disk(NULL, __func__, path), .format = &gt__npz};
    return gt__load_archive(&a, tensors, count);
}

gt_status gt_list_npz(gt_context *ctx, const char *path, gt_file_visitor visit, void *user) {
    archive a = {.file = on_disk(ctx, __func__, path), .format = &gt__npz};
    return gt__visit_archive(&a, false, visit, user);
}

gt_status gt_load_all_npz(gt_context *ctx, const char *path, gt_file_visitor visit, void *user) {
    archive a = {.file = on_disk(ctx, __func__, path), .format = &gt__npz};
    return gt__visit_archive(&a, true, visit, user);
}

gt_tensor gt_load_one_npz(gt_context *ctx, const char *path, const char *name) {
    archive a = {.file = on_disk(ctx, __func__, path), .format = &gt__npz};
    return gt__load_one(&a, name);
}
