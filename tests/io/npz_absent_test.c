/* .npz in a gradtape-io that was built without libzip. */
#include "files.h"

TEST(npz_says_that_it_needs_libzip) {
    const char *path = FIXTURE("plain.npz");
    const char *text = "gradtape-io was built without libzip, which .npz needs";
    visits seen = {0};
    expect_error(gt_load_npz(path, NAMED({"grid", grid(GT_F32, false)})), GT_ERROR_FORMAT, text);
    expect_error(gt_list_npz(ctx, path, note, &seen), GT_ERROR_FORMAT, text);
    expect_error(gt_load_all_npz(ctx, path, note, &seen), GT_ERROR_FORMAT, text);
}
