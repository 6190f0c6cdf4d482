/* .npz in a build without libzip. */
#include "io/archive.h"

static bool refuse(archive *a) {
    return gt__file_error(&a->file, GT_ERROR_FORMAT,
                          "gradtape-io was built without libzip, which .npz needs: install libzip and build again, or "
                          "unzip the file and use gt_load_npy");
}

const archive_format gt__npz = {.open = refuse};
