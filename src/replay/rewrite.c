/* Changes to a recording's tasks that change no bit of what the step gives. */
#include "kernels/elementwise/copy.h"
#include "kernels/matmul/batched.h"
#include "replay/chain.h"

/* ---- Dropping work whose result nobody reads */

static bool matters(const task *t) {
    if (t->form.effects != NO_EFFECT) return true;
    for (uint32_t i = 0; i < t->form.written; i++) {
        const operand *o = operand_of(t, i);
        if (o && (o->buffer->is_needed || o->buffer->kind != TEMPORARY)) return true;
    }
    return false;
}

/* A task may write only part of a buffer, or add to it, so what it writes is needed before it too. */
static void drop_unread_work(recording *r) {
    for (const task *t = r->last; t; t = t->previous) {
        if (!matters(t)) {
            gt__remove_task(r, t);
            continue;
        }
        for (uint32_t i = 0; i < t->form.tensors; i++) {
            if (operand_of(t, i)) operand_of(t, i)->buffer->is_needed = true;
        }
    }
}

/* Inserts a copy of `from` into a new buffer. NULL without memory. */
static task *insert_copy(recording *r, const operand *from, task *next) {
    const operand *copy = gt__new_temporary(r, &from->tensor);
    if (!copy) return NULL;
    const copy_problem problem = {.out = &copy->tensor, .x = &from->tensor};
    task *t = gt__new_task(r, (any_kernel *)gt__copy, &copy_problem_form, &problem);
    if (t) gt__insert_task(r, t, next);
    return t;
}

/* ---- Packing a weight once. A product transposes its b where that does not lie by rows, as in every gt_linear. */

enum { FEWEST_USES = 3 };

/* The products that have read an operand since it was last written. */
typedef struct packing {
    int64_t stamp;
    bool transposes;
    task *users[FEWEST_USES];
    int user_count;
    const tensor *packed;
} packing;

/* Wrapped memory may be any other storage's too, and a user's code may write to any older tensor. */
typedef struct {
    int64_t to_older, to_wrapped;
} write_counts;

static void count_writes(const task *t, write_counts *counts) {
    if (t->form.effects & RUNS_USERS_CODE) counts->to_wrapped++;
    for (uint32_t i = 0; i < t->form.written; i++) {
        buffer *b = operand_of(t, i) ? operand_of(t, i)->buffer : NULL;
        if (!b) continue;
        b->writes += !(t->form.effects & USES_LEAF);
        counts->to_older += b->kind == OLDER;
        counts->to_wrapped += b->kind == OLDER && b->storage->is_wrapped;
    }
}

/* It rises whenever the buffer may have been written. */
static int64_t stamp_of(const buffer *b, const write_counts *counts) {
    if (b->kind != OLDER) return b->writes + (b->kind == FETCHED ? counts->to_wrapped : 0);
    return b->writes + counts->to_wrapped + (b->storage->is_wrapped ? counts->to_older : 0);
}

static bool gains_by_packing(const gt_context *ctx, const task *t) {
    const bool is_product = t->kernel == (any_kernel *)VARIANT_FOR(ctx, product, GT_F32) ||
                            t->kernel == (any_kernel *)VARIANT_FOR(ctx, product, WIDEST_REAL);
    const product_problem *p = t->problem;
    return is_product && transposes_b_to_pack(ctx, p);
}

static void use_packed(const task *t, const tensor *packed) {
    product_problem *p = t->problem;
    p->b = packed;
    p->transposes_b = false;
}

/* b as the product sees it. */
static const operand *factor_of(recording *r, const product_problem *p) {
    const operand *b = (const operand *)p->b;
    return p->transposes_b ? gt__transposed_operand(r, b) : b;
}

static void note_use(recording *r, task *t, const write_counts *counts) {
    const product_problem *p = t->problem;
    operand *b = (operand *)p->b;
    if (!b->packing) b->packing = ARENA_NEW(&r->memory, packing);
    packing *uses = b->packing;
    if (!uses) return;
    const int64_t stamp = stamp_of(b->buffer, counts);
    if (uses->stamp != stamp || uses->transposes != p->transposes_b) {
        *uses = (packing){.stamp = stamp, .transposes = p->transposes_b};
    }
    if (uses->packed) {
        use_packed(t, uses->packed);
        return;
    }
    uses->users[uses->user_count++] = t;
    if (uses->user_count < FEWEST_USES) return;
    const operand *factor = factor_of(r, p);
    const task *copy = factor ? insert_copy(r, factor, uses->users[0]) : NULL;
    if (!copy) return;
    uses->packed = tensors_of(copy)[0];
    for (int i = 0; i < FEWEST_USES; i++) {
        use_packed(uses->users[i], uses->packed);
    }
}

static void pack_weights(recording *r) {
    write_counts counts = {0};
    for (task *t = r->first; t && !has_stopped(r); t = t->next) {
        if (gains_by_packing(r->ctx, t)) note_use(r, t, &counts);
        count_writes(t, &counts);
    }
}

/* ---- Lifetimes */

static void find_lifetimes(const recording *r) {
    for (task *t = r->first; t; t = t->next) {
        for (uint32_t i = 0; i < t->form.tensors; i++) {
            buffer *b = operand_of(t, i) ? operand_of(t, i)->buffer : NULL;
            if (!b) continue;
            if (!b->first) b->first = t;
            b->last = t;
            b->needs_storage |= (t->form.effects & (RUNS_USERS_CODE | USES_LEAF)) != 0;
        }
    }
}

static bool covers_buffer(const row_form *form, int i) {
    const operand *o = form->operands[i];
    return o->tensor.contiguous && o->tensor.count == form->problem.out->count &&
           bytes_of(&o->tensor) == bytes_of(&o->buffer->whole.tensor);
}

/* Whether the output may be written over input i. */
static bool may_take_over(const task *t, const row_form *form, int i) {
    const buffer *b = buffer_of(form->operands[i]);
    if (b->kind != TEMPORARY || b->last != t || !covers_buffer(form, i)) return false;
    for (int other = 1; other < MAX_OPERANDS && form->operands[other]; other++) {
        if (buffer_of(form->operands[other]) == b && !gt__move_together(form, i, form, other)) return false;
    }
    return form->operands[i]->tensor.dtype == form->problem.out->dtype;
}

/* A map's result takes the memory of an input that ends there. */
static void work_in_place(const task *t) {
    row_form form;
    if (!gt__try_row_form(t, &form)) return;
    buffer *out = form.operands[0]->buffer;
    if (out->kind != TEMPORARY || out->first != t || !covers_buffer(&form, 0)) return;
    for (int i = 1; i < MAX_OPERANDS && form.operands[i]; i++) {
        buffer *home = buffer_of(form.operands[i]);
        if (home == out || !may_take_over(t, &form, i)) continue;
        out->home = home;
        home->last = out->last;
        home->needs_storage |= out->needs_storage;
        return;
    }
}

void gt__rewrite(recording *r) {
    drop_unread_work(r);
    pack_weights(r);
    if (has_stopped(r)) return;
    find_lifetimes(r);
    for (const task *t = r->first; t; t = t->next) {
        work_in_place(t);
    }
}
