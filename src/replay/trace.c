#include "replay/trace.h"

#include "kernels/digest.h"

#include <limits.h>

void gt__start_tracing(gt_context *ctx, tracer *t, const observer *functions) {
    const uint32_t lower_half = UINT32_MAX / 2; /* so that no serial wraps around to 0, which is none */
    *t = (tracer){.observer = *functions, .first = 1 + shortened(mixed(0, ++ctx->tape.clock)) % lower_half};
    t->observer.start = ctx->tape.clock;
    ctx->observer = &t->observer;
}

static uint64_t mix_tensor(uint64_t digest, const tracer *t, const tensor *x) {
    if (!x) return mixed(digest, 0);
    uint64_t where = (uintptr_t)x->data;
    if (x->storage && is_numbered(t, x->storage)) {
        digest = mixed(digest, x->storage->serial - t->first);
        where -= (uintptr_t)first_view(x->storage)->tensor.data;
    }
    digest = mixed(mixed(digest, where), (uint64_t)x->rank << CHAR_BIT | x->dtype);
    for (int axis = 0; axis < x->rank; axis++) {
        digest = mixed(mixed(digest, (uint64_t)x->shape[axis]), (uint64_t)x->stride[axis]);
    }
    return digest;
}

/* Whether the bytes after its tensors are either a parameter's or padding, and never both. */
__attribute__((unused)) static bool lists_its_parameters(const problem_form *form) {
    enum { LARGEST_PROBLEM = 512 };
    _Alignas(max_align_t) unsigned char unlisted[LARGEST_PROBLEM];
    if (form->size > LARGEST_PROBLEM) return false;
    memset(unlisted, UCHAR_MAX, form->size);
    form->clear_padding(unlisted);
    for (const problem_field *field = form->parameters; field->size > 0; field++) {
        if (memchr(unlisted + field->offset, 0, field->size)) return false;
        memset(unlisted + field->offset, 0, field->size);
    }
    const size_t start = form->tensors * sizeof(tensor_pointer);
    return !memchr(unlisted + start, UCHAR_MAX, form->size - start);
}

uint32_t gt__digest_of_kernel(const tracer *t, any_kernel *kernel, const problem_form *form, const void *problem) {
    const char *bytes = problem;
    const tensor_pointer *tensors = (const tensor_pointer *)(bytes + form->tensors_at);
    uint64_t digest = (uintptr_t)kernel;
    INVARIANT(!form->clear_padding || lists_its_parameters(form));
    for (uint32_t i = 0; i < form->tensors; i++) {
        digest = mix_tensor(digest, t, tensors[i]);
    }
    for (const problem_field *field = form->parameters; field->size > 0; field++) {
        digest = gt__mix_bytes(digest, bytes + field->offset, field->size);
    }
    return shortened(digest);
}

void gt__trace_raw_state(gt_context *ctx, const void *state, size_t size) {
    tracer *t = (tracer *)ctx->observer;
    t->raw_states = gt__mix_bytes(~t->raw_states, state, (int64_t)size);
}

uint32_t gt__digest_of_leaf_event(tracer *t, const leaf_event *event) {
    uint64_t digest = mixed(event->action, event->leaf ? event->leaf->number : 0);
    const view *views[] = {event->values, event->rows};
    for (size_t i = 0; i < sizeof views / sizeof *views; i++) {
        if (views[i] && is_reading(event->action)) number_storage(t, views[i]->tensor.storage);
        digest = mix_tensor(digest, t, views[i] ? &views[i]->tensor : NULL);
    }
    return shortened(digest);
}

/* What it copies out are plain values, so it leaves no marks (core/copies.h). */
void gt__call_step(gt_context *ctx, void (*step)(void *user), void *user) {
    const uint64_t copied_leaves = ctx->tape.copied_leaves;
    const uint64_t start = ctx->tape.step_start;
    scope own;
    open_scope(ctx, &own, is_recording(ctx));
    const callback guard = gt__begin_callback(ctx);
    step(user);
    gt__end_callback(ctx, &guard, NULL, 0);
    close_scope(ctx, &own);
    if (ctx->tape.passes > 0) return;
    if (own.ran_pass || ctx->tape.step_start != start) {
        end_step(ctx);
    } else {
        ctx->tape.copied_leaves = copied_leaves;
    }
}
