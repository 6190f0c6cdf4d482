#include "replay/place.h"

#include <string.h>

enum { MOST_SHARED_TENSORS = 8 }; /* a block with more is not reused, as each must be moved whenever it is taken */

typedef struct free_slot {
    struct free_slot *next;
} free_slot;

/* ---- Descriptions */

/* o's description, with lengths that last as long as the schedule. */
static tensor lasting_description(const placer *p, const operand *o) {
    lengths *l = o->lengths;
    const size_t size = 2 * (size_t)l->rank * sizeof(int64_t);
    if (!l->in_plan) {
        int64_t *copy = gt__arena_take(&p->schedule->memory, size, _Alignof(int64_t));
        if (!copy) return (tensor){0};
        l->in_plan = memcpy(copy, l->at, size);
    }
    tensor t = o->tensor;
    t.shape = l->in_plan;
    t.stride = l->in_plan + l->rank;
    if (o->buffer->kind != OLDER) t.storage = NULL;
    return t;
}

static bool is_laid_out_alike(const tensor *a, const tensor *b) {
    return a->shape == b->shape && a->rank == b->rank && a->dtype == b->dtype;
}

static const tensor *tensor_in_block(const placer *p, block *home, const tensor *t, int64_t offset) {
    const moving_tensor *known = &home->whole;
    for (int i = 0; known && i < MOST_SHARED_TENSORS; i++) {
        if (known->offset == offset && is_laid_out_alike(&known->tensor, t)) return &known->tensor;
        known = known->next;
    }
    moving_tensor *fresh = ARENA_NEW(&p->schedule->memory, moving_tensor);
    if (!fresh) return NULL;
    *fresh = (moving_tensor){.tensor = *t, .offset = offset, .next = home->whole.next};
    home->whole.next = fresh;
    return &fresh->tensor;
}

/* Of an operand that is in no block. */
static char *fixed_address(const operand *o) {
    const buffer *home = o->buffer;
    return home->kind == OLDER ? o->tensor.data : home->address + o->offset;
}

static const tensor *new_tensor(const placer *p, const operand *o) {
    const buffer *home = o->buffer;
    if (home->kind == OLDER && o == &home->whole) return &first_view(home->storage)->tensor;
    const tensor t = lasting_description(p, o);
    if (home->block) return tensor_in_block(p, home->block, &t, o->offset);
    tensor *copy = ARENA_NEW(&p->schedule->memory, tensor);
    if (!copy) return NULL;
    *copy = t;
    copy->data = fixed_address(o);
    return copy;
}

const tensor *gt__tensor_in_plan(const placer *p, operand *o) {
    if (o && !o->in_plan) o->in_plan = new_tensor(p, o);
    return o ? o->in_plan : NULL;
}

static char *const *new_start(const placer *p, operand *o) {
    if (o->in_plan || o->buffer->block) return gt__tensor_in_plan(p, o) ? &o->in_plan->data : NULL;
    char **start = ARENA_NEW(&p->schedule->memory, char *);
    if (start) *start = fixed_address(o);
    return start;
}

char *const *gt__start_in_plan(const placer *p, operand *o) {
    static char *const nowhere = NULL;
    if (!o) return &nowhere;
    if (!o->start_in_plan) o->start_in_plan = new_start(p, o);
    return o->start_in_plan;
}

/* ---- Slots */

static int slot_size_for(const buffer *used) {
    int size = 0;
    while (SMALLEST_SLOT << size < bytes_of(&used->whole.tensor)) {
        size++;
    }
    return size;
}

static bool may_have_slot(const placer *p, const buffer *used) {
    const int64_t bytes = bytes_of(&used->whole.tensor);
    if (used->kind != TEMPORARY || used->needs_storage || bytes > LARGEST_SLOT) return false;
    const int size = slot_size_for(used);
    return bytes <= SMALL_SLOT || p->free_slots[size] || p->slot_bytes + (SMALLEST_SLOT << size) <= SLOT_BUDGET;
}

static void take_slot(placer *p, buffer *used) {
    const int size = slot_size_for(used);
    const int64_t bytes = SMALLEST_SLOT << size;
    free_slot *reused = p->free_slots[size];
    if (reused) {
        p->free_slots[size] = reused->next;
        used->address = (char *)reused;
    } else {
        p->slot_bytes += bytes;
        used->address = gt__arena_take(&p->schedule->memory, (size_t)bytes, (size_t)min64(bytes, BLOCK_ALIGNMENT));
    }
}

static void give_slot(placer *p, const buffer *used) {
    free_slot **first = &p->free_slots[slot_size_for(used)];
    free_slot *freed = (free_slot *)used->address;
    freed->next = *first;
    *first = freed;
}

/* ---- Blocks */

static block *new_block(const placer *p, const tensor *whole) {
    block *fresh = ARENA_NEW(&p->schedule->memory, block);
    if (!fresh) return NULL;
    *fresh = (block){.whole = {.tensor = *whole}, .next = p->schedule->blocks};
    p->schedule->blocks = fresh;
    return fresh;
}

static block *block_like(placer *p, const tensor *whole) {
    for (int age = 1; age <= SPARE_BLOCKS; age++) {
        const int i = (p->next_spare + SPARE_BLOCKS - age) % SPARE_BLOCKS;
        block *spare = p->spare[i];
        if (!spare || !is_laid_out_alike(&spare->whole.tensor, whole)) continue;
        p->spare[i] = NULL;
        return spare;
    }
    return new_block(p, whole);
}

static void keep_as_spare(placer *p, block *unused) {
    int tensors = 0;
    for (const moving_tensor *t = &unused->whole; t; t = t->next) {
        tensors++;
    }
    if (tensors >= MOST_SHARED_TENSORS) return;
    p->spare[p->next_spare] = unused;
    p->next_spare = (p->next_spare + 1) % SPARE_BLOCKS;
}

/* ---- Both */

block *gt__start_using(placer *p, buffer *used) {
    if (used->kind == OLDER || used->address || used->block) return NULL;
    if (may_have_slot(p, used)) {
        take_slot(p, used);
        return NULL;
    }
    const tensor whole = lasting_description(p, &used->whole);
    used->block = used->needs_storage ? new_block(p, &whole) : block_like(p, &whole);
    return used->kind == TEMPORARY ? used->block : NULL; /* a leaf provides the others */
}

block *gt__stop_using(placer *p, buffer *used) {
    used->last = NULL;
    if (used->address) give_slot(p, used);
    if (!used->block) return NULL;
    if (!used->needs_storage) keep_as_spare(p, used->block);
    return used->block;
}
