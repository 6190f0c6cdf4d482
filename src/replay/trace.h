/* A step's work as a list of digests, one for each kernel and each action on a leaf. Two calls of a step have the same
 * list if they do the same work: the same plain numbers and shapes, on the same older tensors. */
#ifndef GT_REPLAY_TRACE_H
#define GT_REPLAY_TRACE_H

#include "core/call.h"
#include "kernels/kernel.h"

/* The start of an observer. It numbers the storages that the step makes or takes from a leaf, as their addresses vary.
 */
typedef struct {
    observer observer;     /* ctx->observer points here */
    uint32_t first, count; /* of its serials, which start far from those of an earlier call */
    uint64_t raw_states;   /* a digest of those so far */
} tracer;

typedef struct {
    const uint32_t *digests;
    int64_t count;
    uint64_t raw_states; /* apart from the rest, as a state's padding may differ where the work does not */
} trace;

/* Makes it the context's observer, with these functions. */
void gt__start_tracing(gt_context *ctx, tracer *t, const observer *functions);

static inline void number_storage(tracer *t, storage *s) { s->serial = t->first + t->count++; }

static inline bool is_numbered(const tracer *t, const storage *s) { return s->serial - t->first < t->count; }

static inline bool is_reading(leaf_action action) {
    return action == READS_ROWS_OR_WHOLE || action == READS_WHOLE || action == READS_WHOLE_OR_ZEROS;
}

uint32_t gt__digest_of_kernel(const tracer *t, any_kernel *kernel, const problem_form *form, const void *problem);

/* For the tracer that is the context's observer. */
void gt__trace_raw_state(gt_context *ctx, const void *state, size_t size);

/* It numbers the storages that a reading gave. */
uint32_t gt__digest_of_leaf_event(tracer *t, const leaf_event *event);

/* Calls a step as a replay stands for it: in a scope of its own. */
void gt__call_step(gt_context *ctx, void (*step)(void *user), void *user);

/* Calls it, and says whether its work is that of the trace. If not, it reports the first call that differs. Another
 * state of a raw kernel may be only padding, so it is an error only if a schedule `has_stood_in` for the step. */
bool gt__check_step(gt_context *ctx, void (*step)(void *user), void *user, const trace *expected, bool has_stood_in);

#endif
