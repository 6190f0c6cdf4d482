#include "extent.h"
#include "probe.h"

enum {
    MOST_COUNTED = 24, /* suspect entries up to which each is probed */
    MOST_FOR_BOX = 16, /* probes that look for the edges of the box */
    SAMPLED = 8        /* entries from which the number of wrong ones is estimated */
};

/* Without confirmation, a difference counts from this many thresholds on. */
static const double UNMISTAKABLE = 1.5;

typedef struct {
    checker *checker;
    int input;
    const part *part;
    pattern *wrong;
    int probes_left;
} survey;

static suspect as_suspect(const probe *p) {
    return (suspect){.along = p->along,
                     .analytic = p->analytic,
                     .numeric = p->numeric,
                     .threshold = p->threshold,
                     .excess = excess_of(p)};
}

static bool is_unmistakable(const suspect *s) {
    return s->excess > 1 && fabs(s->analytic - s->numeric) > UNMISTAKABLE * s->threshold;
}

static void take_in(survey *v, const suspect *s) {
    checker *c = v->checker;
    const int64_t i = s->along.first;
    c->flags[i] |= ENTRY_EXAMINED;
    if (!is_unmistakable(s)) return;
    c->flags[i] |= ENTRY_WRONG;
    gt__note_wrong(v->wrong, v->part, i - v->part->first, c->origin[i], s->analytic, s->numeric, s->threshold);
}

static bool is_wrong_entry(survey *v, int64_t i) {
    checker *c = v->checker;
    if (!(c->flags[i] & ENTRY_EXAMINED)) {
        const probe p = gt__probe(c, single(v->input, i), AIM_RANDOM, 0);
        const suspect s = as_suspect(&p);
        take_in(v, &s);
        v->probes_left--;
    }
    return (c->flags[i] & ENTRY_WRONG) != 0;
}

/* Goes along one axis from a wrong entry towards `end`, to the last wrong one. Most faults reach the end, or do not
 * even reach the next entry. */
static void find_edge(survey *v, int64_t element, int axis, int64_t end) {
    int64_t at[GT_MAX_RANK];
    gt__coordinates_of(v->part, element, at);
    int64_t inside = at[axis];
    const int64_t side = end > inside ? 1 : -1;
    int64_t outside = end + side;
    for (int k = 0; (outside - inside) * side > 1 && v->probes_left > 0; k++) {
        at[axis] = (inside + outside) / 2;
        if (k < 2) at[axis] = k == 0 ? end : inside + side;
        if (is_wrong_entry(v, v->part->first + gt__element_at(v->part, at))) {
            inside = at[axis];
        } else {
            outside = at[axis];
        }
    }
}

static bool is_in_box(const survey *v, const pattern *box, int64_t i) {
    return gt__is_in_box(box, v->part, i - v->part->first);
}

/* Whether the suspects agree once the box is left out. */
static bool is_confined(survey *v) {
    checker *c = v->checker;
    range around = {.input = v->input, .first = v->part->first + v->part->count};
    for (const suspect *s = c->suspects; s < c->suspects + c->suspect_count; s++) {
        bool meets_box = false;
        for (int64_t i = s->along.first; i < s->along.end; i++) {
            if (!is_in_box(v, v->wrong, i)) continue;
            c->flags[i] |= ENTRY_IN_BOX;
            meets_box = true;
        }
        if (!meets_box && is_unmistakable(s)) return false;
        if (!meets_box) continue;
        if (s->along.first < around.first) around.first = s->along.first;
        around.end = s->along.end;
    }
    const probe p = gt__probe(c, around, AIM_RANDOM, ENTRY_IN_BOX | ENTRY_KINK);
    return !(suspicion_of(&p) > UNMISTAKABLE);
}

static bool is_candidate(const survey *v, const pattern *box, int64_t i) {
    return !(v->checker->flags[i] & ENTRY_EXAMINED) && (box->is_unconfined || is_in_box(v, box, i));
}

/* The suspects' entries that may be wrong and have not been probed. */
static int64_t count_candidates(const survey *v, const pattern *box) {
    const checker *c = v->checker;
    int64_t count = 0;
    for (const suspect *s = c->suspects; s < c->suspects + c->suspect_count; s++) {
        for (int64_t i = s->along.first; i < s->along.end; i++) {
            count += is_candidate(v, box, i);
        }
    }
    return count;
}

/* Probes so many candidates, at random, and estimates the number of wrong entries from them. */
static void probe_candidates(survey *v, const pattern *box, int64_t most) {
    checker *c = v->checker;
    const int64_t candidates = count_candidates(v, box);
    const int64_t sampled = candidates < most ? candidates : most;
    int64_t remaining = candidates;
    int64_t wanted = sampled;
    int64_t wrong = 0;
    for (const suspect *s = c->suspects; s < c->suspects + c->suspect_count; s++) {
        for (int64_t i = s->along.first; i < s->along.end && wanted > 0; i++) {
            if (!is_candidate(v, box, i)) continue;
            if (next_uniform(c) * (double)remaining <= (double)wanted) {
                wrong += is_wrong_entry(v, i);
                wanted--;
            }
            remaining--;
        }
    }
    if (sampled == candidates) return;
    v->wrong->count = v->wrong->found + wrong * (candidates - sampled) / sampled;
    v->wrong->is_incomplete = true;
}

void gt__find_extent(checker *c, range entry) {
    /* A fault at the second point has cost a whole pass already. */
    const int thrift = c->is_at_second_point ? 2 : 1;
    survey v = {.checker = c,
                .input = entry.input,
                .part = part_of(c, entry.input),
                .wrong = &findings_of(c, entry.input)->wrong,
                .probes_left = MOST_FOR_BOX / thrift};
    for (const suspect *s = c->suspects; s < c->suspects + c->suspect_count; s++) {
        if (length_of(s->along) == 1 && !(c->flags[s->along.first] & ENTRY_EXAMINED)) take_in(&v, s);
    }
    const pattern anywhere = {.is_unconfined = true};
    if (count_candidates(&v, &anywhere) <= MOST_COUNTED / thrift) {
        probe_candidates(&v, &anywhere, MOST_COUNTED);
        return;
    }
    for (int axis = 0; axis < v.part->shape.count; axis++) {
        find_edge(&v, entry.first - v.part->first, axis, 0);
        find_edge(&v, entry.first - v.part->first, axis, v.part->shape.at[axis] - 1);
    }
    v.wrong->is_unconfined = !is_confined(&v);
    const pattern box = *v.wrong;
    probe_candidates(&v, &box, SAMPLED / thrift);
}
