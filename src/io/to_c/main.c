/* The command line, and the two output files. */
#include "io/to_c/to_c.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

static const char program[] = "gradtape-to-c";
static const char usage[] =
    "Usage: gradtape-to-c FILE.safetensors [FOLDER/]NAME.c\n"
    "Writes the file's tensors as constant arrays, to NAME.c and NAME.h.\n"
    "The tensor fc.weight becomes NAME_fc_weight_constant, and NAME_constants lists them all.\n";

static const char *file_name(const char *path) {
    const char *name = path + strlen(path);
    while (name > path && !strchr("/\\", name[-1])) {
        name--;
    }
    return name;
}

/* The name starts every identifier, and stands in an #include, which has no escapes. */
static bool is_source_name(const char *name) {
    if (!isalpha((unsigned char)name[0])) return false;
    for (const char *c = name; *c; c++) {
        if (!isalnum((unsigned char)*c) && !strchr("_-.", *c)) return false;
    }
    const char *extension = strrchr(name, '.');
    return extension && strcmp(extension, ".c") == 0;
}

static void flush(const file *f) {
    if (fflush(f->stream) != 0 || ferror(f->stream)) gt__system_error(f, "write");
}

/* A model's own code is easily called net.c or net.h too. */
static void check_replaceable(file existing) {
    if (!is_ok(&existing)) return;
    char start[sizeof NOTICE] = "";
    const bool has_text = gt__open_file(&existing) && existing.size > 0;
    if (has_text) gt__read_at(&existing, 0, start, (int64_t)strlen(NOTICE));
    gt__close_file(&existing);
    gt_clear_error(existing.ctx); /* if it cannot be written either, its draft will say why */
    if (!has_text || strcmp(start, NOTICE) == 0) return;
    gt__file_error(&existing, GT_ERROR_IO,
                   "it exists, and this tool did not write it; remove it, or choose another name");
}

/* Neither file is put in place until both are whole. */
static void write_files(const model *m, const file *header_file, const file *source_file) {
    draft header = {.file = *header_file};
    draft source = {.file = *source_file};
    if (gt__start_draft(&source) && gt__start_draft(&header)) {
        print_source(source.file.stream, m, file_name(header.file.path));
        flush(&source.file);
        print_header(header.file.stream, m);
        flush(&header.file);
    }
    gt__end_draft(&source);
    gt__end_draft(&header);
}

static void convert(const file *input, const file *source) {
    if (!is_source_name(file_name(source->path))) {
        gt__file_error(source, GT_ERROR_ARGUMENT,
                       "the output's name must start with a letter, end in .c, and have only letters, digits and _-.");
        return;
    }
    const char *base = text_of(source, "%.*s", (int)(strlen(source->path) - strlen(".c")), source->path);
    const file header = on_disk(source->ctx, program, text_of(source, "%s.h", base));
    const model m = read_model(input, file_name(base));
    check_replaceable(*source);
    check_replaceable(header);
    write_files(&m, &header, source);
}

int main(int argc, char **argv) {
    if (argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)) {
        return fputs(usage, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    }
    if (argc != 3) {
        (void)fputs(usage, stderr);
        return EXIT_USAGE;
    }
    gt_context *ctx = gt_context_new(&(gt_options){.threads = 1});
    const file input = on_disk(ctx, program, argv[1]);
    const file source = on_disk(ctx, program, argv[2]);
    convert(&input, &source);
    const bool converted = gt_error(ctx) == GT_OK;
    if (!converted) (void)fprintf(stderr, "%s\n", gt_error_message(ctx));
    gt_context_free(ctx);
    return converted ? EXIT_SUCCESS : EXIT_FAILURE;
}
