#include "kernels/elementwise/loop_buffers.h"

#include <string.h>

enum { BUFFER_BYTES = SAVES_SPACE ? 128 : 768 };

/* Steps count bytes. */
typedef struct {
    char *data;
    int64_t row_step, col_step;
} tile;

ALWAYS_INLINE void move_line(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                             size_t size) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        memcpy(to + i * to_step, from + i * from_step, size);
    }
}

/* Along the longer side. */
ALWAYS_INLINE void move_sized(tile to, tile from, int64_t rows, int64_t cols, size_t size) {
    if (cols >= rows) {
        for (int64_t i = 0; i < rows; i++) {
            move_line(to.data + i * to.row_step, to.col_step, from.data + i * from.row_step, from.col_step, cols, size);
        }
        return;
    }
    for (int64_t j = 0; j < cols; j++) {
        move_line(to.data + j * to.col_step, to.row_step, from.data + j * from.col_step, from.row_step, rows, size);
    }
}

static void move_tile(const tile *to, const tile *from, int64_t rows, int64_t cols, int64_t size) {
    switch (size) {
    case sizeof(uint8_t): move_sized(*to, *from, rows, cols, sizeof(uint8_t)); break;
    case sizeof(float): move_sized(*to, *from, rows, cols, sizeof(float)); break;
    default: move_sized(*to, *from, rows, cols, sizeof(double)); break;
    }
}

typedef struct {
    _Alignas(WIDEST_VECTOR_BYTES) char bytes[MAX_OPERANDS][BUFFER_BYTES];
    const char *filled_from[MAX_OPERANDS]; /* so that a broadcast row is laid out once */
} buffers;

static void apply_to_tile(const loop_body *body, const loop_block *b, int operands, buffers *room) {
    loop_block row = *b;
    row.rows = 1;
    row.cols = b->rows * b->cols;
    tile given[MAX_OPERANDS];
    tile packed[MAX_OPERANDS];
    for (int i = 0; i < operands; i++) {
        const int64_t size = size_of(b->dtype[i]);
        const bool is_one_row = b->rows == 1 || b->row_step[i] == b->cols * b->col_step[i];
        if (is_one_row && (b->col_step[i] == size || (i > 0 && b->col_step[i] == 0))) continue;
        given[i] = (tile){.data = b->data[i], .row_step = b->row_step[i], .col_step = b->col_step[i]};
        packed[i] = (tile){.data = room->bytes[i], .row_step = b->cols * size, .col_step = size};
        row.data[i] = room->bytes[i];
        row.col_step[i] = size;
        if (i == 0 || room->filled_from[i] == b->data[i]) continue;
        move_tile(&packed[i], &given[i], b->rows, b->cols, size);
        room->filled_from[i] = b->row_step[i] == 0 && b->rows > 1 ? b->data[i] : NULL;
    }
    body->apply(body, &row);
    if (row.data[0] != b->data[0]) move_tile(&given[0], &packed[0], b->rows, b->cols, size_of(b->dtype[0]));
}

void gt__apply_buffered(const loop_body *body, const loop_block *b, int operands) {
    buffers room;
    int64_t widest = 1;
    for (int i = 0; i < operands; i++) {
        room.filled_from[i] = NULL;
        widest = max64(widest, size_of(b->dtype[i]));
    }
    const int64_t capacity = BUFFER_BYTES / widest;
    const int64_t tile_rows = max64(capacity / b->cols, 1);
    loop_block part = *b;
    for (int64_t row = 0; row < b->rows; row += tile_rows) {
        for (int64_t col = 0; col < b->cols; col += capacity) {
            part.rows = min64(tile_rows, b->rows - row);
            part.cols = min64(capacity, b->cols - col);
            for (int i = 0; i < operands; i++) {
                part.data[i] = b->data[i] + row * b->row_step[i] + col * b->col_step[i];
            }
            apply_to_tile(body, &part, operands, &room);
        }
    }
}
