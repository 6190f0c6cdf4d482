/* The life of a set, and its list of members. */
#include "train/params/set.h"

#include <gradtape/params.h>
#include <string.h>

enum { FIRST_CAPACITY = SAVES_SPACE ? 4 : 16, MOST_MEMBERS = 1 << 28, NAME_BLOCK_BYTES = 256 };

_Static_assert((int)GT_MAX_NAME < (int)NAME_BLOCK_BYTES, "any name fits a block");

/* ---- The hash table of tensors */

/* Fibonacci hashing of the view's address. */
static int *bucket_for(const gt_params *set, gt_tensor t) {
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
    uint64_t product;
    (void)__builtin_mul_overflow((uint64_t)(uintptr_t)view_of(t), golden_ratio, &product);
    return &set->buckets[(product >> 32) * (uint64_t)set->capacity >> 32];
}

static void link_tensor(gt_params *set, int index) {
    int *bucket = bucket_for(set, set->members[index].tensor);
    set->members[index].next_in_bucket = *bucket;
    *bucket = index;
}

int gt__find_tensor(const gt_params *set, gt_tensor t) {
    for (int index = *bucket_for(set, t); index != NO_MEMBER; index = set->members[index].next_in_bucket) {
        if (view_of(set->members[index].tensor) == view_of(t)) return set->members[index].first;
    }
    return NO_MEMBER;
}

static owned_block new_room(gt_context *ctx, int64_t capacity) {
    const int64_t beyond_any_memory = (int64_t)1 << 48; /* so that a set too large for its int indices is refused */
    return new_owned_block(ctx, capacity > MOST_MEMBERS ? beyond_any_memory : capacity, sizeof(member) + sizeof(int));
}

static void move_into(gt_params *set, owned_block room, int capacity) {
    member *members = room.data;
    if (set->count > 0) memcpy(members, set->members, (size_t)set->count * sizeof *members);
    gt__end_handle(set->memory.owner);
    keep_handle(room.owner);
    set->memory = room;
    set->members = members;
    set->buckets = (int *)(members + capacity);
    set->capacity = capacity;
    for (int i = 0; i < capacity; i++) {
        set->buckets[i] = NO_MEMBER;
    }
    for (int i = 0; i < set->count; i++) {
        link_tensor(set, i);
    }
}

/* ---- Members */

void gt__reserve_members(gt_params *set, int64_t count) {
    if (set->count + count <= set->capacity) return;
    const int64_t capacity = max64(2 * (int64_t)set->capacity, set->count + count);
    const owned_block room = new_room(set->ctx, capacity);
    if (room.data) move_into(set, room, (int)capacity);
}

/* Names share blocks, as a block's header is longer than most. Members end last first, so a block's first name can own
 * it. */
static owned_block room_for_name(const gt_params *set, size_t size) {
    if (size <= set->name_room_size) return (owned_block){.data = set->name_room};
    return new_owned_block(set->ctx, 1, NAME_BLOCK_BYTES);
}

static void keep_name(gt_params *set, owned_block room, const char *name, size_t size) {
    if (!is_none(room.owner)) {
        keep_handle(room.owner);
        set->name_room_size = NAME_BLOCK_BYTES;
    }
    set->name_room = (char *)memcpy(room.data, name, size) + size;
    set->name_room_size -= size;
}

static bool check_new_member(const gt_params *set, const char *name, gt_tensor t, bool is_buffer) {
    gt_context *ctx = set->ctx;
    if (name[0] == '\0') return REJECT(ctx, GT_ERROR_ARGUMENT, "a tensor of a set needs a name");
    if (gt__find_member(set, name) != NO_MEMBER) {
        return REJECT(ctx, GT_ERROR_ARGUMENT, "the set already has '%s'", name);
    }
    if (value_of(t).node) {
        return REJECT(ctx, GT_ERROR_GRAPH, "'%s' is the recorded result of %s; gt_detach drops its history", name,
                      value_of(t).node->name);
    }
    const int twin = gt__find_tensor(set, t);
    if (twin != NO_MEMBER && set->members[twin].is_buffer != is_buffer) {
        return REJECT(ctx, GT_ERROR_ARGUMENT, "'%s' and '%s' are one tensor, which cannot be a parameter and a buffer",
                      name_of(&set->members[twin]), name);
    }
    if (is_buffer || is_real(tensor_of(t)->dtype)) return true;
    return REJECT(ctx, GT_ERROR_DTYPE,
                  "'%s' is %s, but a parameter is F32 or F64; gt_params_add_buffer takes any dtype", name,
                  gt_dtype_name(tensor_of(t)->dtype));
}

gt_tensor gt__add_member(gt_params *set, const char *name, gt_tensor t, bool is_buffer) {
    gt_context *ctx = set->ctx;
    if (!ok(ctx) || !check_new_member(set, name, t, is_buffer)) return failed(ctx);
    gt__reserve_members(set, 1);
    const int twin = gt__find_tensor(set, t);
    const size_t name_size = strlen(name) + 1;
    member m = {.first = twin == NO_MEMBER ? set->count : twin, .is_buffer = is_buffer};
    m.name = room_for_name(set, name_size);
    m.tensor = gt__new_handle(ctx, value_of(t));
    m.lent = gt__new_handle(ctx, value_of(t));
    if (ok(ctx) && !is_buffer && !view_of(t)->leaf) gt__new_leaf(ctx, view_of(t));
    if (!ok(ctx)) return failed(ctx);

    keep_name(set, m.name, name, name_size);
    keep_handle(m.tensor);
    keep_handle(m.lent);
    set->members[set->count] = m;
    link_tensor(set, set->count);
    gt__link_name(set);
    if (may_have_neighbours(tensor_of(t))) set->has_views = true;
    set->count++;
    set->changes++;
    return m.lent;
}

void gt__truncate_set(gt_params *set, int count) {
    while (set->count > count) {
        set->count--;
        const member *m = &set->members[set->count];
        gt__unlink_name(set);
        *bucket_for(set, m->tensor) = m->next_in_bucket;
        gt__end_handle(m->lent);
        gt__end_handle(m->tensor);
        gt__end_handle(m->name.owner);
        set->name_room_size = 0;
    }
}

gt_tensor gt__lend(gt_context *ctx, member *m) {
    if (is_live(m->lent)) return m->lent;
    m->lent = gt__new_handle(ctx, value_of(m->tensor));
    if (is_live(m->lent)) keep_handle(m->lent);
    return m->lent;
}

/* ---- The set */

bool gt__check_set(gt_context *ctx, const gt_params *set) {
    if (!gt__check_pointer(ctx, set, "the parameter set")) return false;
    if (set->ctx != ctx) return REJECT(ctx, GT_ERROR_ARGUMENT, "got a parameter set of another context");
    note_dependency(ctx, &set->changes);
    return is_live(set->memory.owner) || REJECT(ctx, GT_ERROR_EXPIRED, "the parameter set has been freed");
}

gt_context *gt__enter_set(call *c, const char *function, const gt_params *set) {
    gt_context *ctx = enter(c, function, gt_params_context(set));
    gt__check_set(ctx, set);
    return ctx;
}

gt_context *gt_params_context(const gt_params *params) { return params ? params->ctx : NULL; }

static gt_params *new_set(gt_context *ctx, gt_dtype dtype) {
    if (!ok(ctx) || !gt__check_real(ctx, dtype)) return NULL;
    const owned_block room = new_room(ctx, FIRST_CAPACITY);
    gt_params *set = room.data ? gt__take_permanent(ctx, sizeof *set) : NULL;
    if (!set) return NULL;
    *set = (gt_params){.ctx = ctx, .dtype = dtype};
    move_into(set, room, FIRST_CAPACITY);
    return set;
}

gt_params *gt_params_new(gt_context *ctx, gt_dtype dtype) {
    call c;
    enter(&c, __func__, ctx);
    gt_params *set = new_set(ctx, dtype);
    leave_with_status(&c);
    return set;
}

void gt_params_free(gt_params *params) {
    call c;
    gt__enter_set(&c, __func__, params);
    if (params && is_live(params->memory.owner)) {
        params->changes++;
        gt__truncate_set(params, 0);
        gt__end_handle(params->memory.owner);
    }
    leave_with_status(&c);
}
