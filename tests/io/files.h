/* What the suites of gradtape-io share. tests/oracle/make_files.py writes the fixtures, with NumPy and safetensors. */
#ifndef TESTS_IO_FILES_H
#define TESTS_IO_FILES_H

#include "support.h"

#include <gradtape/io.h>

#define FIXTURE(name) FIXTURES "/files/" name
#define NAMED(...) COUNTED(gt_named, __VA_ARGS__)
#define BYTES(literal) literal, sizeof(literal) - 1

/* Makes an empty temporary folder the current one. */
void enter_folder(void);

/* Removes that folder's files, and returns how many there were. */
int empty_folder(void);

/* Enters the folder, writes one file there, and returns its path. */
const char *file_of(const void *bytes, size_t size);

size_t read_file(const char *path, char *bytes, size_t capacity);

/* The [2, 3] array of most fixtures. */
gt_tensor grid(gt_dtype dtype, bool is_signed);
gt_tensor zeros_like(gt_tensor t);

typedef struct {
    int count;
    int loaded;      /* how many came with a tensor */
    char text[1024]; /* "name type rank;" for each entry */
    gt_tensor brain_float;
} visits;

/* A visitor whose `user` is a `visits`. */
void note(const gt_file_entry *entry, void *user);

#endif
