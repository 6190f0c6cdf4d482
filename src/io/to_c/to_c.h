/* gradtape-to-c: model.c reads a safetensors file, source.c prints it as C, and main.c puts the files in place.
 * It is built on the inside of gradtape-io, for a file's tied names and for atomic saves.
 * Failures are the context's error, and all memory is the context's. */
#ifndef TO_C_H
#define TO_C_H

#include "io/file.h"

/* The first line of both files. */
#define NOTICE "/* Written by gradtape-to-c. Do not edit. */\n"

typedef struct {
    const char *name;
    gt_tensor tensor;
    int storage;      /* the number of the array that has the values: its own, unless it is tied */
    const char *stem; /* the model's prefix and the name, as an identifier */
    int namesakes;    /* how many arrays before it, in the order of names, have the same stem */
} array;

typedef struct {
    const char *prefix; /* an identifier */
    array *arrays;      /* in the file's order, and then the tied names */
    int count;
} model;

/* Text as by printf. "" on an error. */
const char *text_of(const file *f, const char *format, ...) GT_PRINTF(2, 3);

/* `name` gives the prefix. */
model read_model(const file *input, const char *name);

void print_header(FILE *out, const model *m);
void print_source(FILE *out, const model *m, const char *header_name);

#endif
