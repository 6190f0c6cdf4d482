#include "search.h"
#include "confirm.h"
#include "extent.h"
#include "noise.h"

enum {
    GROUPS = 32,       /* of an array that has more entries; a group's noise grows as the root of its size */
    FAST_GROUPS = 8,   /* with `fast`; F64 can afford a single one */
    QUICK_SHARE = 8,   /* a quick search joins so many groups */
    SPLITS = 1,        /* of groups that a kink blocks, for each group */
    MAX_DEAD_ENDS = 6, /* halvings that led to nothing, after which the lesser suspect groups are let go */
};

_Static_assert(MAX_SUSPECTS >= GROUPS * (1 + SPLITS), "every probe may be a suspect");

/* The state of the search in one array. */
typedef struct {
    checker *checker;
    int input;
    findings *found;
    int64_t splits_left;
    double relative_error, absolute_error; /* the largest of the suspects */
} search;

static range half_of(range r, int which) {
    const int64_t middle = r.first + length_of(r) / 2;
    return which == 0 ? (range){r.input, r.first, middle} : (range){r.input, middle, r.end};
}

static void set_flags(checker *c, range r, unsigned flags) {
    for (int64_t i = r.first; i < r.end; i++) {
        c->flags[i] |= (uint8_t)flags;
    }
}

static void note_wrong_entry(search *s, const probe *p, const mismatch *m) {
    checker *c = s->checker;
    const part *array = part_of(c, s->input);
    const int64_t i = p->along.first;
    c->flags[i] |= ENTRY_WRONG | ENTRY_EXAMINED;
    gt__note_wrong(&s->found->wrong, array, i - array->first, c->origin[i], p->analytic, p->numeric, p->threshold);
    if (!has_mismatch(s->found)) s->found->worst = *m;
}

/* ---- The first look at each group */

/* A resolution of 0 marks an entry that has no effect by either account. `gradient` must still be the probe's. */
static void record_evidence(checker *c, const probe *p) {
    const bool is_silent = p->outputs.moved == 0 && p->size == 0;
    const double unseen = fmax(p->threshold, difference_of(p)); /* a difference that proves nothing hides as much */
    for (int64_t i = p->along.first; i < p->along.end; i++) {
        c->magnitude[i] = fabs(c->gradient[i]);
        const bool is_stuck = c->direction[i] == 0 && isfinite(c->origin[i]);
        if (is_blocked(p) || is_stuck) {
            c->resolution[i] = INFINITY;
        } else {
            c->resolution[i] = is_silent || c->direction[i] == 0 ? 0 : unseen / fabs(c->direction[i]);
            if (unseen <= clear_share(c) * p->size + p->tolerance) c->flags[i] |= ENTRY_JUDGED;
        }
    }
    if (unseen < clear_share(c) * fabs(p->numeric)) c->inputs[p->along.input].is_confirmed = true;
    if (excess_of(p) > c->closeness && !c->is_at_second_point) {
        c->closeness = excess_of(p);
        c->closest = single(p->along.input, p->along.first);
    }
}

/* Where kinks add up, autodiff may give almost anything. But an elementwise function has one kink, and its gradient
 * there lies between the two slopes, or is 0. */
static void check_lone_kink(search *s, const probe *at_kink) {
    static const double DOUBT = 0.01; /* of the gap between the slopes */
    checker *c = s->checker;
    const part *array = part_of(c, s->input);
    const int64_t i = at_kink->along.first;
    const int64_t j = i - array->first;
    const bool is_elementwise = c->subject->outputs.size == array->count && array->count > 1 &&
                                at_kink->outputs.kinks == 1 && c->states[j] == OUTPUT_KINK;
    if (!is_elementwise || c->options.step > 0 || c->seed[j] == 0) return;
    const double reach = fabs(c->seed[j] * c->gap[0][j]) / 2;
    const double margin = at_kink->threshold + at_kink->tolerance + DOUBT * reach;
    const double outside = fmax(at_kink->analytic - fmax(at_kink->numeric + reach, 0),
                                fmin(at_kink->numeric - reach, 0) - at_kink->analytic);
    if (!(outside > margin)) return;
    const double unit = c->seed[j] * c->direction[i];
    note_wrong_entry(s, at_kink,
                     &(mismatch){.input = i,
                                 .output = j,
                                 .entries = 1,
                                 .analytic = at_kink->analytic / unit,
                                 .numeric = at_kink->numeric / unit,
                                 .excess = outside / margin});
}

static void look_at_kinks(search *s, const probe *p) {
    checker *c = s->checker;
    if (p->outputs.kinks == 0) return;
    const int64_t length = length_of(p->along);
    s->found->kinks += p->outputs.moved > 0 && p->outputs.kinks < length ? p->outputs.kinks : length;
    set_flags(c, p->along, ENTRY_HIDDEN);
    if (p->outputs.moved > 0) return;
    set_flags(c, p->along, ENTRY_KINK);
    if (length > 1) return;
    const probe at_kink = gt__probe_kinks(c, p);
    check_lone_kink(s, &at_kink);
}

static void add_suspect(search *s, const probe *p) {
    checker *c = s->checker;
    const double error = p->step > 0 ? difference_of(p) / p->step : 0;
    c->suspects[c->suspect_count++] = (suspect){.along = p->along,
                                                .analytic = p->analytic,
                                                .numeric = p->numeric,
                                                .threshold = p->threshold,
                                                .excess = excess_of(p),
                                                .error = error};
    const double scale = length_of(p->along) == 1 ? fmax(fabs(p->numeric), p->largest_term) : p->size;
    s->relative_error = fmax(s->relative_error, difference_of(p) / scale);
    s->absolute_error = fmax(s->absolute_error, error);
}

static void screen(search *s, range group) {
    checker *c = s->checker;
    const probe p = gt__probe(c, group, AIM_RANDOM, 0);
    if (is_blocked(&p) && length_of(group) > 1 && s->splits_left > 0 && !c->is_stopped) {
        s->splits_left--;
        screen(s, half_of(group, 0));
        screen(s, half_of(group, 1));
        return;
    }
    if (is_suspect(&p)) add_suspect(s, &p);
    record_evidence(c, &p);
    look_at_kinks(s, &p);
}

/* ---- The suspects */

/* Decides on the last probe. Returns whether it is wrong. */
static bool decide(search *s, const probe *p) {
    checker *c = s->checker;
    if (!is_suspect(p)) return false;
    mismatch m;
    const confirmation result = gt__confirm_mismatch(c, p, &m);
    if (length_of(p->along) == 1) set_flags(c, p->along, ENTRY_EXAMINED);
    if (result == MISMATCH_IS_KINK) {
        set_flags(c, p->along, ENTRY_HIDDEN);
        s->found->kinks += !(c->flags[p->along.first] & ENTRY_KINK);
        if (length_of(p->along) == 1) set_flags(c, p->along, ENTRY_KINK);
    }
    if (result != MISMATCH_IS_REAL) return false;
    if (length_of(p->along) == 1) {
        note_wrong_entry(s, p, &m);
        gt__find_extent(c, p->along);
    } else {
        s->found->worst = m;
    }
    return true;
}

/* Halves a group down to the entry with most of its difference, and returns the last probe: of that entry, or of a
 * stretch in which nothing is left to follow. */
static probe narrow_down(checker *c, range group, double difference) {
    static const double CLEARLY = 3;  /* thresholds, from which a half is followed without a look at the other */
    static const double FAINT = 0.25; /* thresholds, below which there is nothing to follow */
    while (length_of(group) > 1) {
        probe p = gt__probe(c, half_of(group, 0), AIM_RANDOM, ENTRY_EXAMINED);
        if (!(suspicion_of(&p) > CLEARLY && excess_of(&p) > 1 && difference_of(&p) > difference / 4)) {
            const probe other = gt__probe(c, half_of(group, 1), AIM_RANDOM, ENTRY_EXAMINED);
            const bool both_are_clear = suspicion_of(&p) > CLEARLY && suspicion_of(&other) > CLEARLY;
            if (both_are_clear ? difference_of(&other) > difference_of(&p) : suspicion_of(&other) > suspicion_of(&p)) {
                p = other;
            }
        }
        if (!(suspicion_of(&p) > FAINT)) return p;
        group = p.along;
        difference = difference_of(&p);
    }
    return gt__probe(c, group, AIM_RANDOM, ENTRY_EXAMINED);
}

/* Those beyond the tolerance come first, and then those with the larger error. */
static bool is_worse(const suspect *a, const suspect *b) {
    if ((a->excess > 1) != (b->excess > 1)) return a->excess > 1;
    return a->error > b->error;
}

/* Goes through the suspects from the worst on, until one is wrong. */
static void follow_suspects(search *s) {
    checker *c = s->checker;
    bool is_done[MAX_SUSPECTS] = {false};
    int dead_ends = 0;
    for (int turn = 0; turn < c->suspect_count && !is_wrong(s->found) && !c->is_stopped; turn++) {
        int worst = -1;
        for (int k = 0; k < c->suspect_count; k++) {
            if (!is_done[k] && (worst < 0 || is_worse(&c->suspects[k], &c->suspects[worst]))) worst = k;
        }
        is_done[worst] = true;
        const suspect *next = &c->suspects[worst];
        const bool is_group = length_of(next->along) > 1;
        if (is_group && dead_ends == MAX_DEAD_ENDS) continue;
        gt__measure_gradient_noise(c);
        probe p = narrow_down(c, next->along, fabs(next->analytic - next->numeric));
        if (decide(s, &p) || !is_group) continue;
        dead_ends++;
        if (!(next->excess > 1)) continue;
        p = gt__probe(c, next->along, AIM_RANDOM, ENTRY_EXAMINED);
        (void)decide(s, &p);
    }
}

/* Moves the whole array at once. */
static void probe_together(search *s, aim how, unsigned skipped) {
    checker *c = s->checker;
    const range all = whole(c, s->input);
    if (is_wrong(s->found) || length_of(all) == 1) return;
    probe p = gt__probe(c, all, how, skipped);
    if (!(excess_of(&p) > 1)) return;
    if (!c->has_gradient_noise) {
        gt__measure_gradient_noise(c);
        p = gt__probe(c, all, how, skipped);
    }
    if (!decide(s, &p)) return;
    s->relative_error = fmax(s->relative_error, difference_of(&p) / fabs(p.numeric));
}

static bool any_hidden(const checker *c, range r) {
    for (int64_t i = r.first; i < r.end; i++) {
        if (c->flags[i] & ENTRY_HIDDEN) return true;
    }
    return false;
}

static void search_groups(search *s, int64_t most, search_depth depth) {
    checker *c = s->checker;
    const int64_t groups = part_of(c, s->input)->count < most ? part_of(c, s->input)->count : most;

    c->suspect_count = 0;
    s->splits_left = 0;
    s->found->kinks = 0;
    for (int64_t k = 0; k < groups && !c->is_stopped; k++) {
        range group = group_of(c, s->input, k, groups);
        for (int joined = 1; depth == SEARCH_QUICK && joined < QUICK_SHARE && k + 1 < groups; joined++) {
            const range next = group_of(c, s->input, k + 1, groups);
            if (any_hidden(c, group) || any_hidden(c, next)) break;
            group.end = next.end;
            k++;
        }
        s->splits_left += SPLITS;
        screen(s, group);
    }
    follow_suspects(s);
}

void gt__search(checker *c, int input, search_depth depth) {
    search s = {.checker = c, .input = input, .found = findings_of(c, input)};
    if (c->options.fast) search_groups(&s, is_f64(c->precision) ? 1 : FAST_GROUPS, depth);
    /* In a large group, many differences within the tolerance can lead the halving away from one that is beyond it. */
    if (!c->options.fast || (c->suspect_count > 0 && !is_wrong(s.found))) search_groups(&s, GROUPS, depth);
    probe_together(&s, AIM_UPHILL, ENTRY_KINK);
    if (s.found->kinks > 0 && !c->is_at_second_point) {
        probe_together(&s, AIM_LEVEL, 0); /* finds a gradient that goes in full to each of several tied entries */
    }
    s.found->relative_error = s.relative_error;
    s.found->absolute_error = s.absolute_error;
}
