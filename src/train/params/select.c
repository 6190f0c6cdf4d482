/* Finding the parameters that a pattern matches. */
#include "train/params/pattern.h"
#include "train/params/set.h"

enum { PATTERN_SHOWN = 300 };

typedef struct {
    const gt_params *set;
    int first;            /* of the list so far */
    const member *buffer; /* one that the pattern matches, or NULL */
} selection;

/* Returns whether the alternative matches any parameter. */
static bool select_matches(selection *s, alternative a) {
    const gt_params *set = s->set;
    bool found = false;
    for (int i = gt__first_with_start(set, a.text, a.fixed); i != NO_MEMBER; i = gt__next_by_name(set, i)) {
        const member *m = &set->members[i];
        if (strncmp(name_of(m), a.text, a.fixed) != 0) break;
        if (!alternative_matches(a, name_of(m))) continue;
        if (m->is_buffer) {
            s->buffer = m;
            continue;
        }
        found = true;
        member *parameter = &set->members[m->first];
        if (parameter->is_selected) continue;
        parameter->is_selected = true;
        parameter->next_selected = s->first;
        s->first = m->first;
    }
    return found;
}

static void report_no_match(gt_context *ctx, const char *pattern, size_t length, const member *buffer) {
    const int shown = (int)min64((int64_t)length, PATTERN_SHOWN);
    if (buffer) {
        gt__report(
            ctx, GT_ERROR_ARGUMENT,
            "no parameter matches '%.*s': '%s' is a buffer, which is never trained; gt_params_add adds a parameter",
            shown, pattern, name_of(buffer));
    } else {
        gt__report(ctx, GT_ERROR_ARGUMENT, "no parameter matches '%.*s'; gt_params_print lists the names", shown,
                   pattern);
    }
}

int gt__select_parameters(const gt_params *set, const char *pattern) {
    if (!pattern) pattern = "*";
    selection s = {.set = set, .first = NO_MEMBER};
    const member *any_buffer = NULL;
    for (const char *rest = pattern; rest && ok(set->ctx);) {
        const alternative a = next_alternative(&rest);
        s.buffer = NULL;
        /* One with a star may find nothing, so that "*.bias|*norm*" suits any model. One without is misspelt. */
        if (!select_matches(&s, a) && a.fixed == a.length) report_no_match(set->ctx, a.text, a.length, s.buffer);
        if (s.buffer) any_buffer = s.buffer;
    }
    if (s.first == NO_MEMBER) report_no_match(set->ctx, pattern, strlen(pattern), any_buffer);
    for (int i = s.first; i != NO_MEMBER; i = set->members[i].next_selected) {
        set->members[i].is_selected = false;
    }
    return ok(set->ctx) ? s.first : NO_MEMBER;
}
