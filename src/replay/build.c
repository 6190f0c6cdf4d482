/* Turns tasks into actions. */
#include "replay/place.h"
#include "replay/rows.h"

#include <string.h>

enum { REMEMBERED_KINDS = 32, MOST_WAITING_ROWS = 20 }; /* the rows' action fits an arena's smallest chunk */

typedef struct {
    schedule *schedule;
    placer placer;
    action **end;
    const char *function; /* of the task at hand */
    row_kind *kinds[REMEMBERED_KINDS];
    int next_kind;
    planned_row waiting_rows[MOST_WAITING_ROWS]; /* for one action */
    int waiting_count;
} builder;

static bool is_exhausted(const builder *b) { return b->schedule->memory.is_exhausted; }

/* ---- The list */

/* Returns the room for its problem. */
static void *append(builder *b, any_kernel *run, size_t size, size_t alignment) {
    const size_t start = (size_t)round_up(sizeof(action), (int64_t)alignment);
    char *room = gt__arena_take(&b->schedule->memory, start + size, alignment);
    if (!room) return NULL;
    action *a = (action *)(room + start) - 1;
    a->run = run;
    a->function = b->function;
    *b->end = a;
    b->end = &a->next;
    return a + 1;
}

static void append_waiting_rows(builder *b) {
    const size_t size = (size_t)b->waiting_count * sizeof(planned_row);
    rows_problem *p = size ? append(b, (any_kernel *)gt__run_rows, sizeof *p + size, _Alignof(rows_problem)) : NULL;
    if (p) {
        p->count = b->waiting_count;
        memcpy(p->rows, b->waiting_rows, size);
    }
    b->waiting_count = 0;
}

static void *add_action(builder *b, any_kernel *run, size_t size, size_t alignment) {
    append_waiting_rows(b);
    return append(b, run, size, alignment);
}

/* ---- Buffers */

static void add_block_action(builder *b, void (*run)(gt_context *, block *const *), block *moved) {
    block **problem = moved ? add_action(b, (any_kernel *)run, sizeof(block *), _Alignof(block *)) : NULL;
    if (problem) *problem = moved;
}

static void start_buffers_of(builder *b, const task *t) {
    for (uint32_t i = 0; i < t->form.tensors; i++) {
        const operand *o = operand_of(t, i);
        if (o) add_block_action(b, gt__take_block, gt__start_using(&b->placer, o->buffer));
    }
}

/* The zeros that gt_grad gave become a gradient when they are written, and no sooner. */
static void note_writes_to_gradients(builder *b, const task *t) {
    for (uint32_t i = 0; i < t->form.written && !(t->form.effects & USES_LEAF); i++) {
        const operand *o = operand_of(t, i);
        if (o && o->buffer->kind == FETCHED) add_block_action(b, gt__note_block_write, o->buffer->block);
    }
}

static void stop_buffers_of(builder *b, const task *t) {
    for (uint32_t i = 0; i < t->form.tensors; i++) {
        const operand *o = operand_of(t, i);
        if (!o || o->buffer->kind == OLDER || o->buffer->last != t) continue;
        add_block_action(b, gt__give_block, gt__stop_using(&b->placer, o->buffer));
    }
}

/* ---- Kernels as they are */

static void add_kernel(builder *b, const task *t) {
    const bool runs_users_code = t->form.effects & RUNS_USERS_CODE;
    char *problem = add_action(b, t->kernel, t->form.size, runs_users_code ? _Alignof(max_align_t) : _Alignof(gt_dims));
    if (!problem) return;
    memcpy(problem, t->problem, t->form.size);
    const tensor **tensors = (const tensor **)(problem + t->form.tensors_at);
    for (uint32_t i = 0; i < t->form.tensors; i++) {
        tensors[i] = gt__tensor_in_plan(&b->placer, operand_of(t, i));
    }
    if (!runs_users_code) return;
    /* That code may have freed an optimizer whose settings a later kernel reads. */
    const schedule **checked =
        add_action(b, (any_kernel *)gt__check_counters, sizeof(schedule *), _Alignof(schedule *));
    if (checked) *checked = b->schedule;
}

/* ---- Short rows */

static row_kind *shared_kind(builder *b, const row_kind *wanted) {
    for (int i = 0; i < REMEMBERED_KINDS && b->kinds[i]; i++) {
        if (gt__is_same_kind(b->kinds[i], wanted)) return b->kinds[i];
    }
    row_kind *fresh = ARENA_NEW(&b->schedule->memory, row_kind);
    if (!fresh) return NULL;
    *fresh = *wanted;
    b->kinds[b->next_kind] = fresh;
    b->next_kind = (b->next_kind + 1) % REMEMBERED_KINDS;
    return fresh;
}

static void add_row(builder *b, const task *t, const row_kind *kind) {
    if (b->waiting_count == MOST_WAITING_ROWS) append_waiting_rows(b);
    planned_row *row = &b->waiting_rows[b->waiting_count++];
    row->kind = shared_kind(b, kind);
    for (uint32_t i = 0; i < MAX_OPERANDS; i++) {
        row->start[i] = gt__start_in_plan(&b->placer, i < t->form.tensors ? operand_of(t, i) : NULL);
    }
}

/* ---- Tasks */

static bool matters(const task *t) {
    if (t->form.effects != NO_EFFECT) return true;
    for (uint32_t i = 0; i < t->form.written; i++) {
        const operand *o = operand_of(t, i);
        if (o && (o->buffer->last || o->buffer->kind != TEMPORARY)) return true;
    }
    return false;
}

/* Drops the tasks whose results nobody reads, and notes how the others use each buffer. A task may write only part of
 * a buffer, or add to it, so what it writes is needed before it too. */
static void find_uses(recording *r) {
    for (const task *t = r->last; t; t = t->previous) {
        if (!matters(t)) {
            gt__remove_task(r, t);
            continue;
        }
        for (uint32_t i = 0; i < t->form.tensors; i++) {
            buffer *used = operand_of(t, i) ? operand_of(t, i)->buffer : NULL;
            if (!used) continue;
            if (!used->last) used->last = t;
            used->is_written |= i < t->form.written && !(t->form.effects & USES_LEAF);
            used->needs_storage |= (t->form.effects & (RUNS_USERS_CODE | USES_LEAF)) != 0;
        }
    }
}

static void add_actions(builder *b, const task *t) {
    b->function = t->function;
    start_buffers_of(b, t);
    note_writes_to_gradients(b, t);
    if (is_exhausted(b)) return;
    row_kind kind;
    if (gt__try_row_kind(b->schedule->memory.ctx, t, &kind)) {
        add_row(b, t, &kind);
    } else {
        add_kernel(b, t);
    }
    stop_buffers_of(b, t);
}

/* ---- The rest of a schedule */

static void keep_trace(schedule *s, const recording *r) {
    for (const task *t = r->first; t; t = t->next) {
        s->trace.count++;
    }
    uint32_t *next = gt__arena_take(&s->memory, (size_t)s->trace.count * sizeof *next, _Alignof(uint32_t));
    s->trace.digests = next;
    s->trace.raw_states = r->tracer.raw_states;
    for (const task *t = r->first; t && next; t = t->next) {
        *next++ = t->digest;
    }
}

static older_storages keep_older_storages(arena *memory, const recording *r, bool written) {
    size_t count = 0;
    for (const buffer *used = r->buffers; used; used = used->next) {
        count += used->storage && used->is_written == written;
    }
    older_storages kept = {.first_views = gt__arena_take(memory, count * sizeof(view *), _Alignof(view *))};
    for (const buffer *used = r->buffers; used && kept.first_views; used = used->next) {
        if (used->storage && used->is_written == written) kept.first_views[kept.count++] = hold_storage(used->storage);
    }
    return kept;
}

void gt__build_schedule(schedule *s, recording *r) {
    keep_trace(s, r);
    find_uses(r);
    builder *b = ARENA_NEW(&r->memory, builder);
    if (!b) return;
    b->schedule = s;
    b->placer = (placer){.schedule = s};
    b->end = &s->actions;
    for (const task *t = r->first; t && !is_exhausted(b); t = t->next) {
        add_actions(b, t);
    }
    append_waiting_rows(b);
    s->written = keep_older_storages(&s->memory, r, true);
    s->only_read = keep_older_storages(&s->memory, r, false);
    s->conditions = gt__copy_conditions(&s->memory, &r->conditions);
    s->ends_step = r->ctx->tape.step_start != r->step_start;
}
