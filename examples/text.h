/* The data of the two character models: a text file as tokens, and the bigram model that they must beat. */
#ifndef EXAMPLES_TEXT_H
#define EXAMPLES_TEXT_H

#include "options.h"

#include <gradtape/gradtape.h>
#include <math.h>
#include <string.h>

enum { MIN_TEXT = 20000, MAX_TEXT = 16 << 20, TEXT_BLOCKS = 100, TOP_K = 10 };

typedef struct {
    gt_tensor train, held_out; /* I64 tokens: one for each byte */
    int64_t vocabulary, steps;
    unsigned char byte_of[256];
} corpus;

static inline gt_tensor read_tokens(gt_context *ctx, const char *path, corpus *c) {
    const gt_tensor bytes = gt_empty(ctx, GT_U8, GT_DIMS(MAX_TEXT + 1));
    unsigned char *text = gt_mutable_data(bytes, GT_U8);
    unsigned char token_of[256];
    FILE *file = text ? fopen(path, "rb") : NULL;
    const size_t size = file ? fread(text, 1, MAX_TEXT + 1, file) : 0;
    if (!file || (ferror(file) | fclose(file))) {
        return gt_fail(ctx, GT_ERROR_IO, "cannot read %s: %s", path, strerror(errno));
    }
    if (size < MIN_TEXT || size > MAX_TEXT) {
        return gt_fail(ctx, GT_ERROR_FORMAT, "%s must have from 20 kB to 16 MiB", path);
    }
    for (int byte = 0; byte < 256; byte++) {
        token_of[byte] = (unsigned char)c->vocabulary;
        if (memchr(text, byte, size)) c->byte_of[c->vocabulary++] = (unsigned char)byte;
    }
    for (size_t i = 0; i < size; i++) {
        text[i] = token_of[text[i]];
    }
    return gt_narrow(bytes, 0, 0, (int64_t)size / TEXT_BLOCKS * TEXT_BLOCKS);
}

/* Reads the options and the file. Every tenth block is held out, as a text may change along the way. */
static inline corpus load_corpus(gt_context *ctx, int argc, char **argv, const char *purpose) {
    corpus c = {.steps = 1000};
    const char *path = "/usr/share/dict/american-english";
    const flag flags[] = {
        {"text", "FILE  what to learn (default: the word list of wamerican)", .text = &path},
        {"steps", "N     (default: 1000)", NULL, &c.steps, 1, INT32_MAX},
        {0},
    };
    read_flags(argc, argv, purpose, flags);
    const gt_tensor blocks = gt_reshape(read_tokens(ctx, path, &c), GT_DIMS(TEXT_BLOCKS / 10, 10, -1));
    c.train = gt_cast(gt_flatten(gt_narrow(blocks, 1, 0, 9), 0, -1), GT_I64);
    c.held_out = gt_cast(gt_flatten(gt_narrow(blocks, 1, 9, 1), 0, -1), GT_I64);
    return c;
}

/* Each token and the next as one number. */
static inline gt_tensor pairs_of(const corpus *c, gt_tensor tokens) {
    const int64_t count = gt_numel(tokens) - 1;
    return gt_add(gt_scale(gt_narrow(tokens, 0, 0, count), (double)c->vocabulary), gt_narrow(tokens, 0, 1, count));
}

/* Prints the verdict or the error, and frees the context. Returns the exit status. */
static inline int conclude(gt_context *ctx, const corpus *c, double loss) {
    const gt_tensor pairs = pairs_of(c, c->train);
    const gt_tensor prior = gt_full(ctx, GT_F64, GT_DIMS(c->vocabulary * c->vocabulary), 0.1);
    const gt_tensor counts = gt_scatter_add(prior, 0, pairs, gt_expand(gt_scalar_like(prior, 1), gt_shape(pairs)));
    const gt_tensor log_p = gt_flatten(gt_log_softmax(gt_log(gt_reshape(counts, GT_DIMS(c->vocabulary, -1))), 1), 0, 1);
    const double bigram = -gt_item(gt_mean(gt_index_select(log_p, 0, pairs_of(c, c->held_out)), GT_ALL_AXES, false));
    if (gt_error(ctx)) {
        fprintf(stderr, "%s\n", gt_error_message(ctx));
    } else {
        printf("\n\nheld-out loss: %.3f nats a byte (a bigram model: %.3f)\n", loss, bigram);
    }
    gt_context_free(ctx);
    return loss < bigram ? 0 : 1;
}

/* Draws one of the TOP_K likeliest tokens from logits [1, vocabulary], prints it, and returns it as I64 [1, 1]. */
static inline gt_tensor sample_token(const corpus *c, gt_tensor logits) {
    gt_tensor likeliest;
    const gt_tensor top = gt_topk(logits, c->vocabulary < TOP_K ? c->vocabulary : TOP_K, 1, true, &likeliest);
    const gt_tensor token = gt_gather(likeliest, 1, gt_multinomial(gt_softmax(top, 1), 1, true));
    const int64_t *drawn = gt_data(token, GT_I64);
    if (drawn) putchar(c->byte_of[*drawn]);
    return token;
}

#endif
