#include "kernels/elementwise/loop_buffers.h"

#include "kernels/elementwise/copy.h"

enum {
    ROOM_BYTES = 3584,  /* for all buffers together; a frame must stay under a page */
    WHOLE_VECTORS = 16, /* a multiple of so many elements is that, in F32 and F64 */
};

typedef struct {
    char *bytes[MAX_OPERANDS];             /* NULL for an operand that needs no buffer */
    const char *filled_from[MAX_OPERANDS]; /* so that a broadcast row is laid out once */
    block_copy *copy[MAX_OPERANDS];
} buffers;

/* Whether an operand's part of the tile is adjacent elements, or for an input one element. */
static bool is_one_run(const loop_block *tile, int operand) {
    const int64_t step = tile->col_step[operand];
    const bool rows_follow_on = tile->rows == 1 || tile->row_step[operand] == tile->cols * step;
    return rows_follow_on && (step == size_of(tile->dtype[operand]) || (operand > 0 && step == 0));
}

/* An input's part of the tile goes into its buffer, and the output's comes out of it. */
static void transfer(const loop_block *tile, int operand, buffers *room) {
    const gt_dtype dtype = tile->dtype[operand];
    const int given = operand == 0 ? 0 : 1;
    const int packed = 1 - given;
    loop_block copy = {.rows = tile->rows, .cols = tile->cols, .dtype = {dtype, dtype}};
    copy.data[given] = tile->data[operand];
    copy.row_step[given] = tile->row_step[operand];
    copy.col_step[given] = tile->col_step[operand];
    copy.data[packed] = room->bytes[operand];
    copy.row_step[packed] = tile->cols * size_of(dtype);
    copy.col_step[packed] = size_of(dtype);
    room->copy[operand](&copy);
}

static void apply_to_tile(const loop_body *body, const loop_block *tile, int operands, buffers *room) {
    loop_block row = *tile;
    row.rows = 1;
    row.cols = tile->rows * tile->cols;
    for (int i = 0; i < operands; i++) {
        if (!room->bytes[i] || is_one_run(tile, i)) continue;
        row.data[i] = room->bytes[i];
        row.col_step[i] = size_of(tile->dtype[i]);
        if (i == 0 || room->filled_from[i] == tile->data[i]) continue;
        transfer(tile, i, room);
        room->filled_from[i] = tile->row_step[i] == 0 && tile->rows > 1 ? tile->data[i] : NULL;
    }
    body->apply(body, &row);
    if (row.data[0] != tile->data[0]) transfer(tile, 0, room);
}

/* A single element has no gaps, so this needs no buffers. */
static void apply_to_each(const loop_body *body, const loop_block *b, int operands) {
    loop_block one = *b;
    one.rows = 1;
    one.cols = 1;
    for (int64_t row = 0; row < b->rows; row++) {
        for (int64_t col = 0; col < b->cols; col++) {
            for (int i = 0; i < operands; i++) {
                one.data[i] = b->data[i] + row * b->row_step[i] + col * b->col_step[i];
            }
            body->apply(body, &one);
        }
    }
}

void gt__apply_buffered(const gt_context *ctx, const loop_body *body, const loop_block *b, int operands) {
    if (SAVES_SPACE) {
        apply_to_each(body, b, operands);
        return;
    }
    _Alignas(WIDEST_VECTOR_BYTES) char bytes[ROOM_BYTES];
    buffers room;
    int64_t element_bytes = 0; /* of all buffers */
    for (int i = 0; i < operands; i++) {
        if (!is_one_run(b, i)) element_bytes += size_of(b->dtype[i]);
    }
    const int64_t capacity = ROOM_BYTES / max64(element_bytes, 1) / WIDEST_VECTOR_BYTES * WIDEST_VECTOR_BYTES;
    carver free_bytes = {.start = bytes};
    for (int i = 0; i < operands; i++) {
        room.bytes[i] = is_one_run(b, i) ? NULL : carve(&free_bytes, capacity, (size_t)size_of(b->dtype[i]));
        room.filled_from[i] = NULL;
        room.copy[i] = gt__plain_copy_for(ctx, b->dtype[i]);
    }
    const int64_t most_rows = max64(capacity / b->cols, 1);
    const int64_t tile_rows = most_rows < WHOLE_VECTORS ? most_rows : most_rows / WHOLE_VECTORS * WHOLE_VECTORS;
    loop_block tile = *b;
    for (int64_t row = 0; row < b->rows; row += tile_rows) {
        for (int64_t col = 0; col < b->cols; col += capacity) {
            tile.rows = min64(tile_rows, b->rows - row);
            tile.cols = min64(capacity, b->cols - col);
            for (int i = 0; i < operands; i++) {
                tile.data[i] = b->data[i] + row * b->row_step[i] + col * b->col_step[i];
            }
            apply_to_tile(body, &tile, operands, &room);
        }
    }
}
