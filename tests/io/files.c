#include "files.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *folder;
static pid_t owner;

int empty_folder(void) { return remove_files_in(folder); }

__attribute__((constructor)) static void make_folder(void) {
    folder = make_temporary_folder();
    if (!folder) abort();
    owner = getpid();
}

__attribute__((destructor)) static void remove_folder(void) {
    if (getpid() != owner) return;
    empty_folder();
    if (chdir("/") == 0) rmdir(folder); /* Windows removes no folder that is in use */
}

void enter_folder(void) {
    empty_folder();
    ck_assert_int_eq(chdir(folder), 0);
}

const char *file_of(const void *bytes, size_t size) {
    enter_folder();
    FILE *file = fopen("made", "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    return "made";
}

size_t read_file(const char *path, char *bytes, size_t capacity) {
    FILE *file = fopen(path, "rb");
    ck_assert_ptr_nonnull(file);
    const size_t size = fread(bytes, 1, capacity, file);
    fclose(file);
    return size;
}

gt_tensor grid(gt_dtype dtype, bool is_signed) {
    const gt_tensor values = is_signed ? VECTOR(-128, -1, 0, 1, 2, 127) : VECTOR(0, 1, 2, 3, 4, 5);
    return gt_cast(gt_reshape(values, GT_DIMS(2, 3)), dtype);
}

gt_tensor zeros_like(gt_tensor t) { return gt_full(ctx, gt_dtype_of(t), gt_shape(t), 0); }

void note(const gt_file_entry *entry, void *user) {
    visits *seen = user;
    const size_t end = strlen(seen->text);
    snprintf(seen->text + end, sizeof seen->text - end, "%s %s %d;", entry->name, entry->stored_type,
             entry->shape.count);
    if (strcmp(entry->stored_type, "BF16") == 0) seen->brain_float = entry->tensor;
    seen->count++;
    seen->loaded += !gt_is_none(entry->tensor);
}
