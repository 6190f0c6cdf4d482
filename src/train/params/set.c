/* The life of a set, and its list of members. */
#include "train/params/set.h"

#include "train/params/pattern.h"

#include <gradtape/params.h>

enum { FIRST_CAPACITY = 16, MOST_MEMBERS = 1 << 28 };

/* ---- The hash tables */

/* FNV-1a, with the high half folded into the low bits that choose a bucket. */
static bucket *bucket_for(const gt_params *set, const void *key, size_t size) {
    const uint32_t offset_basis = 2166136261U;
    const uint32_t prime = 16777619U;
    uint32_t hash = offset_basis;
    for (size_t i = 0; i < size; i++) {
        hash = (uint32_t)((uint64_t)(hash ^ ((const uint8_t *)key)[i]) * prime);
    }
    return &set->buckets[(hash ^ hash >> 16) & (uint32_t)(set->capacity - 1)];
}

static int *latest_by_name(const gt_params *set, const char *name) {
    return &bucket_for(set, name, strlen(name))->by_name;
}

static int *latest_by_tensor(const gt_params *set, gt_tensor t) {
    const uintptr_t address = (uintptr_t)view_of(t);
    return &bucket_for(set, &address, sizeof address)->by_tensor;
}

static void link_member(gt_params *set, int index) {
    member *m = &set->members[index];
    int *by_name = latest_by_name(set, name_of(m));
    int *by_tensor = latest_by_tensor(set, m->tensor);
    m->next_by_name = *by_name;
    m->next_by_tensor = *by_tensor;
    *by_name = index;
    *by_tensor = index;
}

int gt__find_member(const gt_params *set, const char *name) {
    int index = *latest_by_name(set, name);
    while (index != NO_MEMBER && strcmp(name_of(&set->members[index]), name) != 0) {
        index = set->members[index].next_by_name;
    }
    return index;
}

static const member *find_tensor(const gt_params *set, gt_tensor t) {
    for (int index = *latest_by_tensor(set, t); index != NO_MEMBER; index = set->members[index].next_by_tensor) {
        if (view_of(set->members[index].tensor) == view_of(t)) return &set->members[index];
    }
    return NULL;
}

static owned_block new_room(gt_context *ctx, int64_t capacity) {
    const int64_t beyond_any_memory = (int64_t)1 << 48; /* so that a set too large for its int indices is refused */
    return new_owned_block(ctx, capacity > MOST_MEMBERS ? beyond_any_memory : capacity,
                           sizeof(member) + sizeof(bucket));
}

static void move_into(gt_params *set, owned_block room, int capacity) {
    member *members = room.data;
    if (set->count > 0) memcpy(members, set->members, (size_t)set->count * sizeof *members);
    gt__end_handle(set->memory.owner);
    keep_handle(room.owner);
    set->memory = room;
    set->members = members;
    set->buckets = (bucket *)(members + capacity);
    set->capacity = capacity;
    for (int i = 0; i < capacity; i++) {
        set->buckets[i] = (bucket){.by_name = NO_MEMBER, .by_tensor = NO_MEMBER};
    }
    for (int i = 0; i < set->count; i++) {
        link_member(set, i);
    }
}

/* ---- Members */

static void make_room_for_one(gt_params *set) {
    if (set->count < set->capacity) return;
    const int64_t capacity = 2 * (int64_t)set->capacity;
    const owned_block room = new_room(set->ctx, capacity);
    if (room.data) move_into(set, room, (int)capacity);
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
    const member *twin = find_tensor(set, t);
    if (twin && twin->is_buffer != is_buffer) {
        return REJECT(ctx, GT_ERROR_ARGUMENT, "'%s' and '%s' are one tensor, which cannot be a parameter and a buffer",
                      name_of(twin), name);
    }
    if (is_buffer || is_real(tensor_of(t)->dtype)) return true;
    return REJECT(ctx, GT_ERROR_DTYPE,
                  "'%s' is %s, but a parameter is F32 or F64; gt_params_add_buffer takes any dtype", name,
                  gt_dtype_name(tensor_of(t)->dtype));
}

gt_tensor gt__add_member(gt_params *set, const char *name, gt_tensor t, bool is_buffer) {
    gt_context *ctx = set->ctx;
    if (!ok(ctx) || !check_new_member(set, name, t, is_buffer)) return failed(ctx);
    make_room_for_one(set);
    const member *twin = find_tensor(set, t);
    const size_t name_size = strlen(name) + 1;
    member m = {.first = twin ? twin->first : set->count, .is_buffer = is_buffer};
    m.name = new_owned_block(ctx, 1, name_size);
    m.tensor = gt__new_handle(ctx, value_of(t));
    m.lent = gt__new_handle(ctx, value_of(t));
    if (ok(ctx) && !is_buffer && !view_of(t)->leaf) gt__new_leaf(ctx, view_of(t));
    if (!ok(ctx)) return failed(ctx);

    memcpy(m.name.data, name, name_size);
    keep_handle(m.name.owner);
    keep_handle(m.tensor);
    keep_handle(m.lent);
    set->members[set->count] = m;
    link_member(set, set->count);
    set->count++;
    return m.lent;
}

void gt__truncate_set(gt_params *set, int count) {
    while (set->count > count) {
        set->count--;
        const member *m = &set->members[set->count];
        INVARIANT(*latest_by_name(set, name_of(m)) == set->count);
        *latest_by_name(set, name_of(m)) = m->next_by_name;
        *latest_by_tensor(set, m->tensor) = m->next_by_tensor;
        gt__end_handle(m->lent);
        gt__end_handle(m->tensor);
        gt__end_handle(m->name.owner);
    }
}

gt_tensor gt__lend(gt_context *ctx, member *m) {
    if (is_live(m->lent)) return m->lent;
    m->lent = gt__new_handle(ctx, value_of(m->tensor));
    if (is_live(m->lent)) keep_handle(m->lent);
    return m->lent;
}

/* ---- Patterns */

enum { PATTERN_SHOWN = 300 };

static void report_no_match(gt_context *ctx, const char *pattern, size_t length) {
    gt__report(ctx, GT_ERROR_ARGUMENT, "no parameter matches '%.*s'; gt_params_print lists the names",
               (int)min64((int64_t)length, PATTERN_SHOWN), pattern);
}

static bool any_parameter_matches(const gt_params *set, const char *alternative, size_t length) {
    for (int i = 0; i < set->count; i++) {
        const member *m = &set->members[i];
        if (!m->is_buffer && alternative_matches(alternative, length, name_of(m))) return true;
    }
    return false;
}

/* An alternative with a star may find nothing, so that "*.bias|*norm*" suits any model. One without is misspelt. */
static void check_plain_alternatives(const gt_params *set, const char *pattern) {
    while (pattern && ok(set->ctx)) {
        const size_t length = strcspn(pattern, "|");
        if (!memchr(pattern, '*', length) && !any_parameter_matches(set, pattern, length)) {
            report_no_match(set->ctx, pattern, length);
        }
        pattern = pattern[length] == '|' ? pattern + length + 1 : NULL;
    }
}

const bool *gt__select_parameters(const gt_params *set, const char *pattern) {
    if (!pattern) pattern = "*";
    check_plain_alternatives(set, pattern);
    bool *selected = gt__temporary(set->ctx, set->count, sizeof *selected);
    if (!ok(set->ctx)) return NULL;
    bool found = false;
    for (int i = 0; i < set->count; i++) {
        const member *m = &set->members[i];
        selected[i] = false;
        if (m->is_buffer || !pattern_matches(pattern, name_of(m))) continue;
        selected[m->first] = true;
        found = true;
    }
    if (found) return selected;
    report_no_match(set->ctx, pattern, strlen(pattern));
    return NULL;
}

/* ---- The set */

bool gt__check_set(gt_context *ctx, const gt_params *set) {
    if (!gt__check_pointer(ctx, set, "the parameter set")) return false;
    if (set->ctx != ctx) return REJECT(ctx, GT_ERROR_ARGUMENT, "got a parameter set of another context");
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
        gt__truncate_set(params, 0);
        gt__end_handle(params->memory.owner);
    }
    leave_with_status(&c);
}
