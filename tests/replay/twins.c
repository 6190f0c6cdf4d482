#include "twins.h"

#include <string.h>

enum { MAX_COMPARED = 256, MAX_NOTES = MAX_COMPARED * 3 * ROUNDS };

static gt_tensor tensors[MAX_COMPARED];
static int tensor_count;

/* What the eager run saw, in order. */
static struct {
    uint64_t digests[MAX_NOTES];
    int count;
    bool is_complete;
} notes;

static uint64_t picks;

void start_picking(uint64_t seed) { picks = seed * 0x9e3779b97f4a7c15U; }

int pick(int choices) {
    picks = picks * 6364136223846793005U + 1442695040888963407U;
    return (int)((picks >> 33) % (uint64_t)choices);
}

gt_tensor compared(gt_tensor t) {
    ck_assert(tensor_count < MAX_COMPARED);
    tensors[tensor_count++] = t;
    return t;
}

gt_optimizer *compared_optimizer(gt_optimizer *optimizer) {
    static gt_named state[MAX_COMPARED];
    const int count = gt_optimizer_state(optimizer, state, MAX_COMPARED);
    for (int i = 0; i < count; i++) {
        compared(state[i].tensor);
    }
    return optimizer;
}

static uint64_t digest_of(gt_tensor t) {
    static const int64_t sizes[] = {[GT_F32] = 4, [GT_F64] = 8, [GT_I64] = 8, [GT_U8] = 1};
    const gt_dtype dtype = gt_dtype_of(t);
    const unsigned char *bytes = gt_data(gt_contiguous(t), dtype);
    const int64_t size = bytes ? gt_numel(t) * sizes[dtype] : 0;
    uint64_t digest = 1;
    for (int64_t i = 0; i < size; i++) {
        digest = (digest ^ bytes[i]) * 0x100000001b3U;
    }
    return digest;
}

static void note(uint64_t digest, const char *what, int index, int round) {
    if (!notes.is_complete) notes.digests[notes.count] = digest;
    if (notes.digests[notes.count] != digest) fail_case("%s %d differs after round %d", what, index, round);
    notes.count++;
}

static void look(int round) {
    const gt_scope scope = gt_no_grad_begin(ctx);
    for (int i = 0; i < tensor_count; i++) {
        note(digest_of(tensors[i]), "tensor", i, round);
        note(gt_has_grad(tensors[i]) ? digest_of(gt_grad(tensors[i])) : 0, "the gradient of tensor", i, round);
    }
    gt_scope_end(scope);
}

static int calls;

static void count_and_step(void *s) {
    calls++;
    ((const scenario *)s)->step(NULL);
}

static void run(scenario *s, bool replays) {
    tensor_count = 0;
    notes.count = 0;
    notes.is_complete = replays;
    compared(gt_random_state(ctx).tensor);
    s->build();
    gt_plan *plan = NULL;
    for (int round = 0; round < ROUNDS; round++) {
        const gt_scope scope = gt_scope_begin(ctx);
        if (s->before) s->before(round);
        if (!replays) {
            const gt_scope own = gt_scope_begin(ctx);
            s->step(NULL);
            gt_scope_end(own);
        } else if (round == 0) {
            plan = gt_capture(ctx, count_and_step, s);
        } else {
            gt_replay(plan, s);
        }
        gt_scope_end(scope);
        if (gt_error(ctx) && !(s->may_fail && round > 0)) fail_case("round %d: %s", round, gt_error_message(ctx));
        note(gt_error(ctx), gt_error(ctx) ? gt_error_message(ctx) : "the status", 0, round);
        gt_clear_error(ctx);
        /* Looking makes a list of rows whole, so some rounds follow each other unseen. */
        if (round % 4 != 2) look(round);
    }
}

void expect_same_replayed(scenario s) {
    calls = 0;
    for (int replays = 0; replays < 2; replays++) {
        restart((gt_options){.threads = s.threads ? s.threads : 1}, instruction_sets[INSTRUCTION_SETS - 1 - s.isa]);
        run(&s, replays);
    }
    if (s.replays) {
        *s.replays += ROUNDS - calls;
    } else if (calls == ROUNDS) {
        fail_case("the plan never stood for the step");
    }
}
