#include "replay/recording.h"

#include "replay/leaves.h"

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
        [REPLAYS] = "cannot be part of another plan; call its step instead",
    };
    recording *r = recording_of(ctx);
    if (!r->is_paused) refuse_call(r, reasons[how]);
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

static void set_whole(recording *r, buffer *b, const tensor *t) {
    b->whole = described(r, t);
    b->whole.buffer = b;
}

static buffer *new_buffer(recording *r, storage *s, buffer_kind kind) {
    buffer *b = ARENA_NEW(&r->memory, buffer);
    if (!b) return NULL;
    *b = (buffer){.storage = s, .kind = kind, .next = r->buffers};
    r->buffers = b;
    if (s) s->watcher = &b->storage;
    return b;
}

static void storage_starts(gt_context *ctx, storage *s) {
    recording *r = recording_of(ctx);
    buffer *b = has_stopped(r) ? NULL : new_buffer(r, s, r->is_paused ? HIDDEN : TEMPORARY);
    if (!b) return;
    b->maker = ctx->function;
    set_whole(r, b, &first_view(s)->tensor);
}

buffer *gt__buffer_for(recording *r, storage *s) {
    if (s->watcher) return (buffer *)s->watcher;
    buffer *b = new_buffer(r, s, OLDER);
    if (b) set_whole(r, b, &hold_storage(s)->tensor);
    return b;
}

operand *gt__new_temporary(recording *r, const tensor *t) {
    buffer *b = new_buffer(r, NULL, TEMPORARY);
    if (!b) return NULL;
    int64_t stride[GT_MAX_RANK];
    const tensor dense = gt__row_major_like(t, t->dtype, NULL, stride);
    set_whole(r, b, &dense);
    return r->memory.is_exhausted ? NULL : &b->whole;
}

static bool is_same_operand(const operand *a, const operand *b) {
    return a->offset == b->offset && a->lengths == b->lengths && a->tensor.dtype == b->tensor.dtype;
}

operand *gt__operand_for(recording *r, const tensor *t) {
    buffer *b = gt__buffer_for(r, t->storage);
    if (!b) return NULL;
    if (b->kind == HIDDEN) refuse_call(r, "uses a tensor that a raw kernel made; make it first, as one of its outputs");
    operand wanted = described(r, t);
    wanted.buffer = b;
    wanted.offset = t->count > 0 ? t->data - first_view(t->storage)->tensor.data : 0;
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

operand *gt__transposed_operand(recording *r, const operand *matrix) {
    layout l = {.rank = 0};
    append_axes(&l, &matrix->tensor, 1, 2);
    append_axes(&l, &matrix->tensor, 0, 1);
    const tensor flipped = gt__part_of(&matrix->tensor, 0, &l);
    operand *fresh = ARENA_NEW(&r->memory, operand);
    if (!fresh) return NULL;
    *fresh = described(r, &flipped);
    fresh->buffer = matrix->buffer;
    fresh->offset = matrix->offset;
    return fresh->lengths ? fresh : NULL;
}

/* ---- Tasks */

task *gt__new_task(recording *r, any_kernel *kernel, const problem_form *form, const void *problem) {
    task *t = ARENA_NEW(&r->memory, task);
    void *copy = gt__arena_take(&r->memory, form->size, _Alignof(max_align_t));
    if (!copy) return NULL;
    *t = (task){.kernel = kernel, .form = *form, .problem = memcpy(copy, problem, form->size)};
    return t;
}

void gt__insert_task(recording *r, task *t, task *next) {
    task **from_behind = next ? &next->previous : &r->last;
    t->next = next;
    t->previous = *from_behind;
    *from_behind = t;
    task **from_ahead = t->previous ? &t->previous->next : &r->first;
    *from_ahead = t;
}

void gt__remove_task(recording *r, const task *t) {
    task **from_behind = t->next ? &t->next->previous : &r->last;
    task **from_ahead = t->previous ? &t->previous->next : &r->first;
    *from_behind = t->previous;
    *from_ahead = t->next;
}

static void kernel_runs(gt_context *ctx, any_kernel *kernel, const problem_form *form, const void *problem) {
    recording *r = recording_of(ctx);
    if (r->is_paused) return;
    if (ctx->anomaly_mode) refuse_call(r, "runs in anomaly mode, whose checks a replay would not make; switch it off");
    task *t = has_stopped(r) ? NULL : gt__new_task(r, kernel, form, problem);
    if (!t) return;
    const tensor **tensors = tensors_of(t);
    for (uint32_t i = 0; i < form->tensors && !has_stopped(r); i++) {
        if (!tensors[i]) continue;
        if (tensors[i]->storage) {
            tensors[i] = (const tensor *)gt__operand_for(r, tensors[i]);
        } else {
            crosses(ctx, i < form->written ? GIVES_VALUE : TAKES_POINTER);
        }
    }
    gt__insert_task(r, t, NULL);
}

static void depends_on(gt_context *ctx, dependency d) {
    recording *r = recording_of(ctx);
    if (r->is_paused || has_stopped(r)) return;
    for (const dependency_list *known = r->dependencies; known; known = known->next) {
        if (known->on.counter == d.counter) return;
    }
    dependency_list *fresh = ARENA_NEW(&r->memory, dependency_list);
    if (!fresh) return;
    *fresh = (dependency_list){.on = d, .seen = *d.counter, .next = r->dependencies};
    r->dependencies = fresh;
}

/* ---- Starting and ending */

void gt__start_recording(recording *r, gt_context *ctx) {
    *r = (recording){
        .observer =
            {
                .kernel_runs = kernel_runs,
                .storage_starts = storage_starts,
                .node_is_used = gt__node_is_used,
                .crosses = crosses,
                .depends_on = depends_on,
                .try_completing = gt__try_completing,
            },
        .ctx = ctx,
        .memory = {.ctx = ctx},
        .newest_older_node = ctx->tape.last_number,
    };
    ctx->observer = &r->observer;
}

void gt__end_recording(recording *r) {
    gt_context *ctx = r->ctx;
    INVARIANT(!ctx->observer);
    gt__drop_watched_nodes(r);
    for (const buffer *b = r->buffers; b; b = b->next) {
        if (!b->storage) continue;
        b->storage->watcher = NULL;
        if (b->kind == OLDER) drop_view(ctx, first_view(b->storage));
    }
    gt__end_arena(&r->memory);
}
