/* Turns tasks into actions. */
#include "replay/chain.h"
#include "replay/place.h"

#include <string.h>

enum { REMEMBERED_KINDS = 32, MOST_WAITING_ROWS = 20 }; /* the rows' action fits an arena's smallest chunk */

typedef struct {
    schedule *schedule;
    placer placer;
    action **end;
    const char *function; /* of the task at hand */
    stage_kind *kinds[REMEMBERED_KINDS];
    int next_kind;
    stage waiting_rows[MOST_WAITING_ROWS]; /* for one action */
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
    const size_t size = (size_t)b->waiting_count * sizeof(stage);
    rows_problem *p = size ? append(b, (any_kernel *)gt__run_rows, sizeof *p + size, _Alignof(rows_problem)) : NULL;
    if (p) {
        p->length = b->waiting_count;
        memcpy(p->stages, b->waiting_rows, size);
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

static void start_using(builder *b, buffer *used) {
    add_block_action(b, gt__take_block, gt__start_using(&b->placer, used));
}

static void stop_using(builder *b, buffer *used) {
    add_block_action(b, gt__give_block, gt__stop_using(&b->placer, used));
}

static void start_buffers_of(builder *b, const task_run *run) {
    for (const task *t = run->first; t != run->last->next; t = t->next) {
        for (uint32_t i = 0; i < t->form.tensors; i++) {
            if (operand_of(t, i)) start_using(b, buffer_of(operand_of(t, i)));
        }
    }
}

static void stop_buffers_of(builder *b, const task_run *run) {
    for (const task *t = run->first; t != run->last->next; t = t->next) {
        for (uint32_t i = 0; i < t->form.tensors; i++) {
            buffer *used = operand_of(t, i) ? buffer_of(operand_of(t, i)) : NULL;
            if (used && used->kind != OLDER && used->last == t) stop_using(b, used);
        }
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

/* ---- Maps */

static stage_kind *shared_kind(builder *b, const stage_kind *wanted) {
    for (int i = 0; i < REMEMBERED_KINDS && b->kinds[i]; i++) {
        if (gt__is_same_kind(b->kinds[i], wanted)) return b->kinds[i];
    }
    stage_kind *fresh = ARENA_NEW(&b->schedule->memory, stage_kind);
    if (!fresh) return NULL;
    *fresh = *wanted;
    b->kinds[b->next_kind] = fresh;
    b->next_kind = (b->next_kind + 1) % REMEMBERED_KINDS;
    return fresh;
}

static stage stage_of(builder *b, const row_form *form, int64_t cols) {
    const stage_kind kind = gt__stage_kind(b->schedule->memory.ctx, form, cols);
    stage s = {.kind = shared_kind(b, &kind)};
    for (int i = 0; i < MAX_OPERANDS; i++) {
        s.start[i] = gt__start_in_plan(&b->placer, form->operands[i]);
    }
    return s;
}

static void add_row(builder *b, const task *t) {
    row_form form;
    (void)gt__try_row_form(t, &form);
    if (b->waiting_count == MOST_WAITING_ROWS) append_waiting_rows(b);
    b->waiting_rows[b->waiting_count++] = stage_of(b, &form, form.problem.out->count);
}

static bool is_among(const task *wanted, const task_run *run) {
    for (const task *t = run->first; t != run->last->next; t = t->next) {
        if (t == wanted) return true;
    }
    return false;
}

/* Gives each buffer that lives only in the chain room for one piece. Returns their bytes. */
static int64_t lay_out_scratch(const task_run *run, int64_t piece_elements) {
    int64_t used = 0;
    for (const task *t = run->first; t != run->last->next; t = t->next) {
        buffer *out = buffer_of(operand_of(t, 0));
        if (out->kind != TEMPORARY || out->needs_storage || out->first != t || !is_among(out->last, run)) continue;
        out->scratch_at = used;
        used += round_up(piece_elements * size_of(out->whole.tensor.dtype), BLOCK_ALIGNMENT);
        out->scratch_end = used;
    }
    return used;
}

static void add_chain(builder *b, const task_run *run) {
    const int64_t count = tensors_of(run->first)[0]->count;
    const int64_t cols = max64(run->cols, 1);
    const int64_t piece_rows = min64(PIECE_ELEMENTS, count) / cols;
    const int64_t scratch_bytes = lay_out_scratch(run, piece_rows * cols);
    start_buffers_of(b, run);
    const size_t size = sizeof(chain_problem) + (size_t)run->length * sizeof(stage);
    chain_problem *p = add_action(b, (any_kernel *)gt__run_job, size, _Alignof(chain_problem));
    if (!p) return;
    p->base = (job){.run = gt__run_pieces, .items = count / cols, .scratch_bytes = scratch_bytes};
    p->piece_rows = piece_rows;
    for (const task *t = run->first; t != run->last->next; t = t->next) {
        row_form form;
        (void)gt__try_row_form(t, &form);
        p->stages[p->length++] = stage_of(b, &form, cols);
        p->base.cost += (double)count * form.problem.map->cost;
    }
}

static void add_actions(builder *b, const task_run *run) {
    const bool is_one_row = run->length == 1 && run->cols == 0 && is_small(tensors_of(run->first)[0]);
    if (run->length > 0 && !is_one_row) {
        add_chain(b, run);
    } else {
        start_buffers_of(b, run);
        if (!is_exhausted(b)) (is_one_row ? add_row : add_kernel)(b, run->first);
    }
    stop_buffers_of(b, run);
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

static void keep_older_storages(schedule *s, const recording *r) {
    for (const buffer *used = r->buffers; used; used = used->next) {
        older_storage *kept = used->storage ? ARENA_NEW(&s->memory, older_storage) : NULL;
        if (!kept) continue;
        *kept = (older_storage){
            .first_view = hold_storage(used->storage), .is_written = used->writes > 0, .next = s->storages};
        s->storages = kept;
    }
}

void gt__build_schedule(schedule *s, recording *r) {
    keep_trace(s, r);
    gt__rewrite(r);
    builder *b = ARENA_NEW(&r->memory, builder);
    if (!b) return;
    b->schedule = s;
    b->placer = (placer){.schedule = s};
    b->end = &s->actions;
    for (task *t = r->first; t && !is_exhausted(b);) {
        const task_run run = gt__chain_from(t);
        b->function = t->function;
        add_actions(b, &run);
        t = run.last->next;
    }
    append_waiting_rows(b);
    keep_older_storages(s, r);
    s->conditions = gt__copy_conditions(&s->memory, &r->conditions);
    s->ends_step = r->ctx->tape.step_start != r->step_start;
}
