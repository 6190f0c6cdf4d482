/* Turns tasks into actions. */
#include "replay/chain.h"
#include "replay/leaves.h"
#include "replay/place.h"

#include <gradtape/replay.h>
#include <string.h>

enum { REMEMBERED_KINDS = 32, MOST_WAITING_ROWS = 20 }; /* the rows' action fits an arena's smallest chunk */

typedef struct {
    gt_plan *plan;
    placer placer;
    action **end;
    stage_kind *kinds[REMEMBERED_KINDS];
    int next_kind;
    stage waiting_rows[MOST_WAITING_ROWS]; /* for one action */
    int waiting_count;
} builder;

static bool is_exhausted(const builder *b) { return b->plan->memory.is_exhausted; }

/* ---- The list */

/* Returns the room for its problem. */
static void *append(builder *b, any_kernel *run, size_t size, size_t alignment) {
    const size_t start = (size_t)round_up(sizeof(action), (int64_t)alignment);
    char *room = gt__arena_take(&b->plan->memory, start + size, alignment);
    if (!room) return NULL;
    action *a = (action *)(room + start) - 1;
    a->run = run;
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
            if (used && used->kind == TEMPORARY && used->last == t) stop_using(b, used);
        }
    }
}

/* ---- Kernels as they are */

static void note_backup(builder *b, const task *t) {
    backup *fresh = ARENA_NEW(&b->plan->memory, backup);
    if (!fresh) return;
    *fresh = (backup){
        .original = t->rewinds_stream ? &b->plan->stream : gt__tensor_in_plan(&b->placer, operand_of(t, 1)),
        .copy = operand_of(t, 0)->buffer->block,
        .next = b->plan->backups,
    };
    b->plan->backups = fresh;
}

static void add_kernel(builder *b, const task *t) {
    const bool runs_users_code = t->form.effects & RUNS_USERS_CODE;
    char *problem = add_action(b, t->kernel, t->form.size, runs_users_code ? _Alignof(max_align_t) : _Alignof(gt_dims));
    if (!problem) return;
    memcpy(problem, t->problem, t->form.size);
    const tensor **tensors = (const tensor **)(problem + t->form.tensors_at);
    for (uint32_t i = 0; i < t->form.tensors; i++) {
        tensors[i] = gt__tensor_in_plan(&b->placer, operand_of(t, i));
    }
    if (t->is_backup || t->rewinds_stream) note_backup(b, t);
    if (!runs_users_code) return;
    /* That code may have freed an optimizer whose settings a later kernel reads. */
    const gt_plan **checked =
        add_action(b, (any_kernel *)gt__check_dependencies, sizeof(gt_plan *), _Alignof(gt_plan *));
    if (checked) *checked = b->plan;
}

/* ---- Maps */

static stage_kind *shared_kind(builder *b, const stage_kind *wanted) {
    for (int i = 0; i < REMEMBERED_KINDS && b->kinds[i]; i++) {
        if (gt__is_same_kind(b->kinds[i], wanted)) return b->kinds[i];
    }
    stage_kind *fresh = ARENA_NEW(&b->plan->memory, stage_kind);
    if (!fresh) return NULL;
    *fresh = *wanted;
    b->kinds[b->next_kind] = fresh;
    b->next_kind = (b->next_kind + 1) % REMEMBERED_KINDS;
    return fresh;
}

static stage stage_of(builder *b, const row_form *form, int64_t cols) {
    const stage_kind kind = gt__stage_kind(b->plan->ctx, form, cols);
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
    const gt_context *ctx = b->plan->ctx;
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
    gt__note_scratch(&b->placer, scratch_bytes * min64(parts_for(ctx, p->base.items, p->base.cost), ctx->team.size));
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

/* ---- The rest of a plan */

static void finish_buffer(builder *b, buffer *used) {
    if (used->home) return;
    if (used->kind == GRADIENT) start_using(b, used); /* a closure may give a tensor that it has not written */
    if (used->kind == TEMPORARY && used->block && used->last) stop_using(b, used); /* a backup */
    older_storage *kept = used->kind == OLDER ? ARENA_NEW(&b->plan->memory, older_storage) : NULL;
    if (!kept) return;
    *kept = (older_storage){
        .first_view = hold_storage(used->storage),
        .active_leaves = used->is_set_by_step ? UINT16_MAX : used->storage->active_leaves,
        .saved_version = used->saved_version,
        .is_written = used->writes > 0,
        .is_saved = used->is_saved,
        .next = b->plan->storages,
    };
    b->plan->storages = kept;
}

static void keep_dependencies(gt_plan *plan, const recording *r) {
    for (const dependency_list *d = r->dependencies; d; d = d->next) {
        dependency_list *kept = ARENA_NEW(&plan->memory, dependency_list);
        if (!kept) return;
        *kept = (dependency_list){.on = d->on, .seen = d->seen, .next = plan->dependencies};
        plan->dependencies = kept;
    }
}

void gt__build_plan(gt_plan *plan, recording *r) {
    builder *b = ARENA_NEW(&r->memory, builder);
    demand *demands = gt__arena_take(&r->memory, SIZE_CLASSES * sizeof *demands, _Alignof(demand));
    if (!demands) return;
    b->plan = plan;
    b->placer = (placer){.plan = plan, .demands = demands};
    b->end = &plan->actions;
    plan->stream = scalar_at(GT_I64, &plan->ctx->random);
    for (task *t = r->first; t && !is_exhausted(b);) {
        const task_run run = gt__chain_from(t);
        add_actions(b, &run);
        t = run.last->next;
    }
    for (buffer *used = r->buffers; used; used = used->next) {
        finish_buffer(b, used);
    }
    append_waiting_rows(b);
    keep_dependencies(plan, r);
    plan->has_passes = r->has_passes;
    gt__keep_nodes(plan, r);
    if (!is_exhausted(b)) gt__stock_for_replays(&b->placer, r);
}
