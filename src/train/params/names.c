/* Adding and finding tensors by name. */
#include "train/params/set.h"

#include <gradtape/params.h>
#include <string.h>

static void check_length(gt_context *ctx, name_text *name, int length) {
    if (length >= 0 && length <= GT_MAX_NAME) return;
    gt__report(ctx, GT_ERROR_ARGUMENT, "the name '%.40s...' is longer than %d bytes", length < 0 ? "" : name->text,
               GT_MAX_NAME);
    name->text[0] = '\0';
}

void gt__format_name(gt_context *ctx, name_text *name, const char *format, va_list values) {
    name->text[0] = '\0';
    if (format) check_length(ctx, name, vsnprintf(name->text, sizeof name->text, format, values));
}

void gt__join_names(gt_context *ctx, name_text *name, const name_text *layer, const char *field) {
    const char *dot = layer->text[0] == '\0' ? "" : ".";
    check_length(ctx, name, snprintf(name->text, sizeof name->text, "%s%s%s", layer->text, dot, field));
}

static gt_tensor add(gt_context *ctx, gt_params *set, const name_text *name, gt_tensor t, bool is_buffer) {
    return ok(ctx) && gt__check(ctx, t) ? gt__add_member(set, name->text, t, is_buffer) : failed(ctx);
}

gt_tensor gt_params_add(gt_params *params, gt_tensor t, const char *name, ...) {
    call c;
    gt_context *ctx = enter(&c, __func__, params ? params->ctx : context_of(t));
    gt__check_set(ctx, params);
    name_text full;
    FORMAT_NAME(ctx, &full, name);
    return gt__leave(&c, add(ctx, params, &full, t, false));
}

gt_tensor gt_params_add_buffer(gt_params *params, gt_tensor t, const char *name, ...) {
    call c;
    gt_context *ctx = enter(&c, __func__, params ? params->ctx : context_of(t));
    gt__check_set(ctx, params);
    name_text full;
    FORMAT_NAME(ctx, &full, name);
    return gt__leave(&c, add(ctx, params, &full, t, true));
}

/* The two may be one set. */
static void add_set(gt_context *ctx, gt_params *set, const gt_params *other, name_text *prefix) {
    const size_t length = strlen(prefix->text);
    if (length > 0 && prefix->text[length - 1] == '.') prefix->text[length - 1] = '\0'; /* as gt_load_options has it */
    const int old_count = set->count;
    const int added = other->count;
    for (int i = 0; i < added && ok(ctx); i++) {
        const member m = other->members[i];
        name_text name;
        gt__join_names(ctx, &name, prefix, name_of(&m));
        gt__add_member(set, name.text, m.tensor, m.is_buffer);
        if (ok(ctx)) set->members[set->count - 1].optimizer = m.optimizer;
    }
    if (!ok(ctx)) gt__truncate_set(set, old_count);
}

gt_status gt_params_add_set(gt_params *params, gt_params *other, const char *prefix, ...) {
    call c;
    gt_context *ctx = enter(&c, __func__, gt_params_context(params ? params : other));
    name_text start;
    FORMAT_NAME(ctx, &start, prefix);
    if (ok(ctx) && gt__check_set(ctx, params) && gt__check_set(ctx, other)) add_set(ctx, params, other, &start);
    return leave_with_status(&c);
}

static gt_tensor get(gt_context *ctx, gt_params *set, const char *name) {
    const int index = gt__find_member(set, name);
    if (index != NO_MEMBER) return gt__lend(ctx, &set->members[index]);
    return FAIL(ctx, GT_ERROR_ARGUMENT, "the set has no tensor '%s'; gt_params_print lists the names", name);
}

gt_tensor gt_params_get(gt_params *params, const char *name, ...) {
    call c;
    gt_context *ctx = gt__enter_set(&c, __func__, params);
    name_text full;
    FORMAT_NAME(ctx, &full, name);
    return gt__leave(&c, ok(ctx) ? get(ctx, params, full.text) : GT_NONE);
}

bool gt_params_has(gt_params *params, const char *name, ...) {
    call c;
    gt_context *ctx = gt__enter_set(&c, __func__, params);
    name_text full;
    FORMAT_NAME(ctx, &full, name);
    const bool found = ok(ctx) && gt__find_member(params, full.text) != NO_MEMBER;
    leave_with_status(&c);
    return found;
}

int gt_params_count(gt_params *params) {
    call c;
    const gt_context *ctx = gt__enter_set(&c, __func__, params);
    const int count = ok(ctx) ? params->count : 0;
    leave_with_status(&c);
    return count;
}

gt_params_entry gt_params_at(gt_params *params, int index) {
    call c;
    gt_context *ctx = gt__enter_set(&c, __func__, params);
    if (ok(ctx) && (index < 0 || index >= params->count)) {
        gt__report(ctx, GT_ERROR_ARGUMENT, "there is no entry %d in a set of %d names", index, params->count);
    }
    gt_params_entry entry = {.name = ""};
    if (ok(ctx)) {
        member *m = &params->members[index];
        entry = (gt_params_entry){
            .name = name_of(m), .tensor = gt__lend(ctx, m), .is_buffer = m->is_buffer, .first = m->first};
    }
    entry.tensor = gt__leave(&c, entry.tensor);
    /* A release hook that ran just now may have freed the set. */
    if (!is_live(entry.tensor)) entry.name = "";
    return entry;
}
