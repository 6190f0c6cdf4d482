#include "replay/recording.h"

#include "kernels/digest.h"

#include <string.h>

enum { OPERANDS_SEARCHED = 8 }; /* of a buffer's, for one that is the same; a buffer may have any number */

/* ---- Refusals */

void gt__refuse(recording *r, const char *format, ...) {
    if (has_stopped(r)) return;
    va_list values;
    va_start(values, format);
    (void)vsnprintf(r->refusal, sizeof r->refusal, format, values);
    va_end(values);
}

static void refuse_call(recording *r, const char *why) {
    const gt_context *ctx = r->ctx;
    const char *function = ctx->function ? ctx->function : "gt_clear_error"; /* the one that enters no call */
    if (ctx->closure_of) {
        gt__refuse(r, "%s, in the backward of %.80s, %s", function, ctx->closure_of, why);
    } else {
        gt__refuse(r, "%s %s", function, why);
    }
}

static void crosses(gt_context *ctx, crossing how) {
    static const char *const reasons[] = {
        [GIVES_VALUE] = "reads a value into C, which a replay cannot repeat; gt_copy it to a tensor that is older than "
                        "the capture, and read that after the replay",
        [GIVES_NORM] = "reads the norm into C, which a replay cannot repeat; use gt_clip_grad_norm_tensor or "
                       "gt_params_clip_grad_norm_tensor",
        [GIVES_POINTER] = "gives a raw pointer, whose use a replay cannot repeat; run that code with gt_run_raw_kernel",
        [TAKES_POINTER] = "takes a raw pointer, which a replay cannot follow; make or fill the tensor before the "
                          "capture, and write new data to it between replays",
        [TAKES_SETTING] = "takes a number that a replay would never change; call it between replays",
        [CLEARS_ERROR] = "lets the step go on after an error, which a replay cannot; clear it after the replay",
    };
    recording *r = recording_of(ctx);
    if (how == BRANCHES_ON_VALUES) {
        r->is_in_doubt = true;
    } else {
        refuse_call(r, reasons[how]);
    }
}

/* ---- The table */

typedef struct address_entry {
    const void *address; /* NULL: the entry is free */
    void *known;
} address_entry;

static address_entry *entry_in(const address_table *table, const void *address) {
    size_t at = shortened(mixed(0, (uintptr_t)address)) % table->capacity;
    while (table->entries[at].address && table->entries[at].address != address) {
        at = (at + 1) % table->capacity;
    }
    return &table->entries[at];
}

static bool try_growing_table(recording *r) {
    enum { FIRST_CAPACITY = 32 };
    const address_table old = r->known;
    address_table larger = {.capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY, .count = old.count};
    larger.entries = gt__arena_take(&r->memory, larger.capacity * sizeof *larger.entries, _Alignof(address_entry));
    if (!larger.entries) return false;
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.entries[i].address) *entry_in(&larger, old.entries[i].address) = old.entries[i];
    }
    r->known = larger;
    return true;
}

void **gt__entry_for(recording *r, const void *address) {
    const bool is_full = 4 * r->known.count >= 3 * r->known.capacity;
    if (has_stopped(r) || (is_full && !try_growing_table(r))) return NULL;
    address_entry *entry = entry_in(&r->known, address);
    r->known.count += !entry->address;
    entry->address = address;
    return &entry->known;
}

/* ---- Buffers and operands */

static lengths *lengths_like(recording *r, const tensor *t) {
    enum { HASH_FACTOR = 31 };
    const size_t size = (size_t)t->rank * sizeof(int64_t);
    uint64_t hash = 0;
    for (int axis = 0; axis < t->rank; axis++) {
        hash = (hash * HASH_FACTOR + (uint64_t)t->shape[axis]) * HASH_FACTOR + (uint64_t)t->stride[axis];
    }
    lengths **known = &r->remembered[hash % REMEMBERED_LENGTHS];
    if (*known && has_shape(t, (*known)->rank, (*known)->at) &&
        equal_lengths(t->rank, t->stride, (*known)->at + t->rank)) {
        return *known;
    }
    lengths *fresh = gt__arena_take(&r->memory, sizeof *fresh + 2 * size, _Alignof(lengths));
    if (!fresh) return NULL;
    fresh->rank = t->rank;
    for (int axis = 0; axis < t->rank; axis++) {
        fresh->at[axis] = t->shape[axis];
        fresh->at[t->rank + axis] = t->stride[axis];
    }
    *known = fresh;
    return fresh;
}

/* A copy of t's description that outlives it. */
static operand described(recording *r, const tensor *t) {
    operand o = {.tensor = *t, .lengths = lengths_like(r, t)};
    if (!o.lengths) return (operand){0};
    o.tensor.shape = o.lengths->at;
    o.tensor.stride = o.lengths->at + t->rank;
    return o;
}

static buffer *new_buffer(recording *r, const tensor *whole, buffer_kind kind) {
    buffer *b = ARENA_NEW(&r->memory, buffer);
    if (!b) return NULL;
    *b = (buffer){.kind = kind, .whole = described(r, whole), .next = r->buffers};
    b->whole.buffer = b;
    r->buffers = b;
    return r->memory.is_exhausted ? NULL : b;
}

/* From now on the storage of `whole` is a new buffer. */
static void start_buffer(recording *r, const tensor *whole, buffer_kind kind) {
    void **known = gt__entry_for(r, whole->storage);
    if (known) *known = new_buffer(r, whole, kind);
}

static void storage_starts(gt_context *ctx, storage *s) {
    recording *r = recording_of(ctx);
    number_storage(&r->tracer, s);
    start_buffer(r, &first_view(s)->tensor, TEMPORARY);
}

/* A storage that was made unseen, as a scalar's view is, may lie where one of the step's lay before. */
static buffer *buffer_for(recording *r, storage *s) {
    void **known = gt__entry_for(r, s);
    if (!known) return NULL;
    buffer *b = *known;
    if (b && (b->kind == OLDER || is_numbered(&r->tracer, s))) return b;
    b = new_buffer(r, &first_view(s)->tensor, OLDER);
    if (b) b->storage = hold_storage(s)->tensor.storage;
    *known = b;
    return b;
}

static bool is_same_operand(const operand *a, const operand *b) {
    return a->offset == b->offset && a->lengths == b->lengths && a->tensor.dtype == b->tensor.dtype;
}

static operand *operand_for(recording *r, const tensor *t) {
    buffer *b = buffer_for(r, t->storage);
    if (!b) return NULL;
    operand wanted = described(r, t);
    wanted.buffer = b;
    wanted.offset = t->count > 0 ? t->data - b->whole.tensor.data : 0;
    operand *known = &b->whole;
    for (int i = 0; known && i < OPERANDS_SEARCHED; i++) {
        if (is_same_operand(known, &wanted)) return known;
        known = known->next;
    }
    operand *fresh = ARENA_NEW(&r->memory, operand);
    if (!fresh) return NULL;
    *fresh = wanted;
    fresh->next = b->whole.next;
    b->whole.next = fresh;
    return fresh;
}

/* ---- Tasks */

/* It is in no list yet. */
static task *new_task(recording *r, any_kernel *kernel, const problem_form *form, const void *problem) {
    task *t = ARENA_NEW(&r->memory, task);
    void *copy = gt__arena_take(&r->memory, form->size, _Alignof(max_align_t));
    if (!copy) return NULL;
    *t = (task){
        .kernel = kernel, .form = *form, .problem = memcpy(copy, problem, form->size), .function = r->ctx->function};
    return t;
}

static void append_task(recording *r, task *t) {
    task **from_ahead = r->last ? &r->last->next : &r->first;
    *from_ahead = t;
    t->previous = r->last;
    r->last = t;
}

void gt__remove_task(recording *r, const task *t) {
    task **from_behind = t->next ? &t->next->previous : &r->last;
    task **from_ahead = t->previous ? &t->previous->next : &r->first;
    *from_behind = t->previous;
    *from_ahead = t->next;
}

static void add_task(recording *r, any_kernel *kernel, const problem_form *form, const void *problem, uint32_t digest) {
    task *t = has_stopped(r) ? NULL : new_task(r, kernel, form, problem);
    if (!t) return;
    t->digest = digest;
    const tensor **tensors = tensors_of(t);
    for (uint32_t i = 0; i < form->tensors && !has_stopped(r); i++) {
        if (!tensors[i]) continue;
        if (tensors[i]->storage) {
            tensors[i] = (const tensor *)operand_for(r, tensors[i]);
        } else {
            crosses(r->ctx, i < form->written ? GIVES_VALUE : TAKES_POINTER);
        }
    }
    append_task(r, t);
}

static void kernel_runs(gt_context *ctx, any_kernel *kernel, const problem_form *form, const void *problem) {
    recording *r = recording_of(ctx);
    r->is_in_doubt |= ctx->anomaly_mode;
    add_task(r, kernel, form, problem, gt__digest_of_kernel(&r->tracer, kernel, form, problem));
}

static void fetch(recording *r, const view *found) {
    void **known = found ? gt__entry_for(r, found->tensor.storage) : NULL;
    if (!known) return;
    const buffer *earlier = *known;
    r->is_in_doubt |= earlier && earlier->kind == OLDER; /* the step has used it by an older handle too */
    start_buffer(r, &found->tensor, FETCHED);
}

static void leaf_was_used(gt_context *ctx, const leaf_event *event) {
    recording *r = recording_of(ctx);
    gt__watch_leaf(r, event);
    const uint32_t digest = gt__digest_of_leaf_event(&r->tracer, event);
    if (is_reading(event->action)) {
        fetch(r, event->values);
        fetch(r, event->rows);
    }
    const bool is_in_closure = event->action == DROPS_GRADIENT && ctx->tape.passes > 0; /* and so ends with a failure */
    const leaf_problem problem = {
        .values = event->values ? &event->values->tensor : NULL,
        .rows = event->rows ? &event->rows->tensor : NULL,
        .leaf = event->leaf,
        .action = is_in_closure ? SETS_GRADIENT : event->action,
    };
    add_task(r, gt__leaf_kernel(problem.action), &leaf_problem_form, &problem, digest);
}

/* ---- Starting and ending */

void gt__start_recording(recording *r, gt_context *ctx) {
    static const observer functions = {
        .kernel_runs = kernel_runs,
        .storage_starts = storage_starts,
        .leaf_was_used = leaf_was_used,
        .crosses = crosses,
        .handle_is_used = gt__watch_handle,
        .handle_outlives_scope = gt__watch_kept_handle,
        .node_is_used = gt__watch_node,
        .depends_on = gt__watch_counter,
    };
    *r = (recording){
        .ctx = ctx,
        .memory = {.ctx = ctx},
        .conditions = {.recording = is_recording(ctx)},
        .callers_scope = ctx->handles.innermost->id,
        .step_start = ctx->tape.step_start,
    };
    gt__start_tracing(ctx, &r->tracer, &functions);
}

void gt__end_recording(recording *r) {
    gt_context *ctx = r->ctx;
    INVARIANT(!ctx->observer);
    gt__drop_conditions(ctx, &r->conditions);
    for (const buffer *b = r->buffers; b; b = b->next) {
        if (b->storage) drop_view(ctx, first_view(b->storage));
    }
    gt__end_arena(&r->memory);
}
