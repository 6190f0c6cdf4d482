/* Probes every entry of one input: singly where that is cheap, and otherwise in groups, which are halved when suspect.
 */
#include "checker.h"

enum {
    GROUPS = 32,          /* of a large array; a group's noise grows as the root of its size */
    CHEAP_WORK = 1 << 21, /* entries of the array, times entries of all arrays, up to which each is probed alone */
    TRUSTED_AFTER = 3,    /* convictions, after which the probe's word is enough for more of the same array */
    MAX_CULPRITS = 8,     /* found by halving, before the rest are only estimated */
    MAX_ACQUITTALS = 6,   /* halvings that led to nothing, before suspect groups are combed */
    MAX_SPLITS = 1024,    /* of groups that a kink blocks, or that are combed; an eighth of it with `fast` */
    CENSUS = 96           /* entries that are sampled to estimate the number of wrong ones */
};

/* The state of the search in one array. */
typedef struct {
    checker *checker;
    findings *found;
    const part *part;
    int splits, acquittals;
    span suspects[GROUPS];
    int suspect_count;
} search;

static int64_t length_of(span s) { return s.end - s.first; }
static double suspicion(const probe *p) { return difference_of(p) / p->threshold; }
static span single(int input, int64_t i) { return (span){.input = input, .first = i, .end = i + 1}; }

static span half_of(span s, int which) {
    const int64_t middle = s.first + length_of(s) / 2;
    return which == 0 ? (span){s.input, s.first, middle} : (span){s.input, middle, s.end};
}

/* Call it while `gradient` is still the probe's. */
static void record_magnitudes(checker *c, const probe *p) {
    for (int64_t i = p->along.first; i < p->along.end; i++) {
        c->magnitude[i] = fabs(c->gradient[i]);
    }
}

/* A resolution of 0 marks an entry that has no effect by either account. */
static void record_evidence(checker *c, const probe *p) {
    const bool blocked = p->outputs.moved == 0 && p->outputs.kinks + p->outputs.lost > 0;
    const bool silent = p->outputs.moved == 0 && p->size == 0;
    for (int64_t i = p->along.first; i < p->along.end; i++) {
        const bool stuck = c->direction[i] == 0 && isfinite(c->origin[i]);
        if (blocked || stuck) {
            c->resolution[i] = INFINITY;
        } else {
            c->resolution[i] = silent || c->direction[i] == 0 ? 0 : p->threshold / fabs(c->direction[i]);
            if (p->threshold <= fmax(CLEAR * p->size, p->tolerance)) c->flags[i] |= ENTRY_JUDGED;
        }
    }
}

static void note_wrong(search *s, const probe *p, const mismatch *m) {
    checker *c = s->checker;
    const int64_t i = p->along.first;
    c->flags[i] |= ENTRY_WRONG | ENTRY_JUDGED;
    gt__note_wrong(&s->found->wrong, s->part, i - s->part->first, c->origin[i], p->analytic, p->numeric, p->threshold);
    if (m && (s->found->wrong.found == 1 || m->excess > s->found->worst.excess)) s->found->worst = *m;
}

/* Where kinks add up, autodiff may give almost anything. But an elementwise function has one kink, and its gradient
 * there lies between the two slopes, or is 0. */
static void check_lone_kink(search *s, const probe *at_kink) {
    checker *c = s->checker;
    const int64_t i = at_kink->along.first;
    const int64_t j = i - s->part->first;
    const bool elementwise = c->subject->outputs.size == s->part->count && s->part->count > 1 &&
                             at_kink->outputs.kinks == 1 && at_kink->outputs.moved == 0 && c->states[j] == OUTPUT_KINK;
    if (!elementwise || c->subject->options.step > 0 || c->seed[j] == 0) return;
    const double reach = fabs(c->seed[j] * c->gap[0][j]) / 2;
    const double margin = at_kink->threshold + at_kink->tolerance + reach / 100;
    const double outside = fmax(at_kink->analytic - fmax(at_kink->numeric + reach, 0),
                                fmin(at_kink->numeric - reach, 0) - at_kink->analytic);
    if (!(outside > margin)) return;
    const double unit = c->seed[j] * c->direction[i];
    note_wrong(s, at_kink,
               &(mismatch){.input = i,
                           .output = j,
                           .entries = 1,
                           .analytic = at_kink->analytic / unit,
                           .numeric = at_kink->numeric / unit,
                           .excess = outside / margin});
}

/* Counts the probe's kinks. A gradient that is the mean of the two slopes, as that of |x| at 0, has been confirmed. */
static void look_at_kinks(search *s, const probe *p) {
    checker *c = s->checker;
    if (p->outputs.kinks == 0) return;
    const int64_t length = length_of(p->along);
    s->found->kinks += p->outputs.moved > 0 && p->outputs.kinks < length ? p->outputs.kinks : length;
    if (p->outputs.moved > 0) return;
    const probe at_kinks = gt__probe_kinks(c, p);
    const double negligible = c->subject->negligible * fabs(c->direction[p->along.first]);
    const bool is_clear = at_kinks.threshold <= fmax(CLEAR * at_kinks.size, negligible) || at_kinks.numeric == 0;
    const bool is_mean = is_clear && difference_of(&at_kinks) <= at_kinks.threshold + at_kinks.tolerance + negligible;
    for (int64_t i = p->along.first; i < p->along.end; i++) {
        c->flags[i] |= is_mean ? ENTRY_KINK | ENTRY_JUDGED : ENTRY_KINK;
    }
    if (length == 1) check_lone_kink(s, &at_kinks);
}

/* Decides on the entry that was probed last. */
static bool is_culprit(search *s, probe *p) {
    checker *c = s->checker;
    c->flags[p->along.first] |= ENTRY_EXAMINED;
    if (!(suspicion(p) > 1)) return false;
    const double excess = difference_of(p) / (p->threshold + p->tolerance);
    if (s->found->wrong.found >= TRUSTED_AFTER && excess > 1 && suspicion(p) > 2 &&
        excess <= 1.01 * s->found->worst.excess) {
        note_wrong(s, p, NULL);
        return true;
    }
    mismatch m;
    if (!gt__convict(c, p, &m)) return false;
    note_wrong(s, p, &m);
    return true;
}

static void screen(search *s, span group) {
    checker *c = s->checker;
    probe p = gt__probe(c, group, AIM_RANDOM, 0);
    const bool blocked = p.outputs.moved == 0 && p.outputs.kinks + p.outputs.lost > 0;
    if (blocked && length_of(group) > 1 && s->splits > 0 && !c->stopped) {
        s->splits--;
        screen(s, half_of(group, 0));
        screen(s, half_of(group, 1));
        return;
    }
    record_magnitudes(c, &p);
    /* A gradient that changes quickly can look like noise, but noise is never confirmed. */
    if (fmax(p.threshold, difference_of(&p)) < CLEAR * fabs(p.numeric)) s->found->is_only_noise = false;
    const double closeness = difference_of(&p) / (p.threshold + p.tolerance);
    if (closeness > c->closeness) {
        c->closeness = closeness;
        c->closest = single(group.input, group.first);
    }
    if (length_of(group) == 1) {
        (void)is_culprit(s, &p);
    } else if (suspicion(&p) > 1) {
        if (s->suspect_count == GROUPS) { /* only after splits: the last suspect grows to take this one in */
            s->suspects[GROUPS - 1].end = group.end;
        } else {
            s->suspects[s->suspect_count++] = group;
        }
        p.threshold = fmax(p.threshold, difference_of(&p));
    }
    record_evidence(c, &p);
    look_at_kinks(s, &p);
}

/* Tries a suspect probe of several entries as a whole. */
static void try_together(search *s, probe *p) {
    mismatch m;
    if (s->found->worst.excess == 0 && suspicion(p) > 1 && gt__convict(s->checker, p, &m)) s->found->worst = m;
}

typedef enum { GROUP_CLEAN, GROUP_HAD_CULPRIT, GROUP_UNCLEAR } pursuit;

/* Halves a group down to one entry that has not been examined, on the side `preferred` if that is clearly suspect. */
static pursuit pursue(search *s, span group, int preferred) {
    static const double CLEARLY = 3;
    checker *c = s->checker;
    probe p = gt__probe(c, group, AIM_RANDOM, ENTRY_EXAMINED);
    if (!(suspicion(&p) > 1)) return GROUP_CLEAN;
    while (length_of(p.along) > 1) {
        const span parent = p.along;
        p = gt__probe(c, half_of(parent, preferred), AIM_RANDOM, ENTRY_EXAMINED);
        if (suspicion(&p) > CLEARLY) continue;
        const probe other = gt__probe(c, half_of(parent, 1 - preferred), AIM_RANDOM, ENTRY_EXAMINED);
        if (suspicion(&other) > suspicion(&p)) p = other;
    }
    p = gt__probe(c, p.along, AIM_RANDOM, ENTRY_EXAMINED);
    if (is_culprit(s, &p)) return GROUP_HAD_CULPRIT;
    s->acquittals++;
    return GROUP_UNCLEAR;
}

/* Takes culprits from both ends in turn, so that the box around them is soon the right one. With `by_boxes`, each
 * culprit sets aside all that is in that box. Returns whether every suspect group came out clean. */
static bool pursue_suspects(search *s, bool by_boxes) {
    checker *c = s->checker;
    const pattern *wrong = &s->found->wrong;
    const int64_t limit = wrong->found + MAX_CULPRITS;
    int low = 0;
    int high = s->suspect_count - 1;
    while (low <= high && wrong->found < limit && s->acquittals < MAX_ACQUITTALS && !c->stopped) {
        const int side = (int)(wrong->found % 2);
        const span group = s->suspects[side == 0 ? low : high];
        bool any_left = false;
        for (int64_t i = group.first; i < group.end; i++) {
            if (by_boxes && gt__is_in_box(wrong, s->part, i - s->part->first)) c->flags[i] |= ENTRY_EXAMINED;
            any_left |= !(c->flags[i] & ENTRY_EXAMINED);
        }
        if (any_left && pursue(s, group, side) != GROUP_CLEAN) continue;
        if (side == 0) {
            low++;
        } else {
            high--;
        }
    }
    return low > high;
}

/* Estimates the number of wrong entries from a sample of the box, or counts them if it is small. */
static void take_census(search *s, int input) {
    checker *c = s->checker;
    pattern *wrong = &s->found->wrong;
    const pattern box = *wrong;
    int64_t remaining = 0;
    for (int64_t k = 0; k < s->part->count; k++) {
        remaining +=
            (box.unconfined || gt__is_in_box(&box, s->part, k)) && !(c->flags[s->part->first + k] & ENTRY_WRONG);
    }
    const int64_t population = remaining;
    const int64_t sampled = population <= (int64_t)3 * CENSUS ? population : CENSUS;
    int64_t wanted = sampled;
    for (int64_t k = 0; k < s->part->count && wanted > 0; k++) {
        const int64_t i = s->part->first + k;
        if (!(box.unconfined || gt__is_in_box(&box, s->part, k)) || (c->flags[i] & ENTRY_WRONG)) continue;
        const double draw = 2 * fabs(next_weight(c)) - 1;
        if (draw * (double)remaining <= (double)wanted) {
            probe p = gt__probe(c, single(input, i), AIM_RANDOM, 0);
            (void)is_culprit(s, &p);
            wanted--;
        }
        remaining--;
    }
    if (sampled == population) return;
    wrong->count = box.found + (wrong->found - box.found) * population / sampled;
    wrong->incomplete = true;
}

/* Differences within the tolerance mislead the halving. So this goes into every half whose difference is near what one
 * entry may have, the worse half first, until it finds a culprit or has no splits left. */
static void comb(search *s, const probe *p) {
    checker *c = s->checker;
    const int64_t length = length_of(p->along);
    const bool may_hide_one = difference_of(p) > p->threshold + p->tolerance / (double)length / 4;
    if (!may_hide_one || s->splits == 0 || s->found->wrong.found > 0) return;
    s->splits--;
    if (length == 1) {
        probe again = gt__probe(c, p->along, AIM_RANDOM, 0);
        (void)is_culprit(s, &again);
        return;
    }
    probe halves[2];
    for (int side = 0; side < 2; side++) {
        halves[side] = gt__probe(c, half_of(p->along, side), AIM_RANDOM, ENTRY_EXAMINED);
    }
    const int worse = difference_of(&halves[1]) > difference_of(&halves[0]);
    comb(s, &halves[worse]);
    comb(s, &halves[1 - worse]);
}

static int splits_for_each(const checker *c, int64_t groups) {
    return (int)((c->subject->options.fast ? MAX_SPLITS / 8 : MAX_SPLITS) / groups);
}

static void follow_up(search *s, int input) {
    if (pursue_suspects(s, false)) return;
    for (int k = 0; k < s->suspect_count && s->found->worst.excess == 0; k++) {
        probe p = gt__probe(s->checker, s->suspects[k], AIM_RANDOM, 0);
        try_together(s, &p);
        s->splits = splits_for_each(s->checker, s->suspect_count);
        comb(s, &p);
    }
    if (s->found->wrong.found == 0) return;
    s->acquittals = 0;
    s->found->wrong.unconfined = !pursue_suspects(s, true);
    take_census(s, input);
}

static int64_t count_groups(const checker *c, const part *p) {
    const subject *s = c->subject;
    if (s->options.fast) {
        const int64_t groups = c->epsilon > DBL_EPSILON ? GROUPS / 4 : 1;
        return p->count < groups ? p->count : groups;
    }
    return p->count <= GROUPS || p->count <= CHEAP_WORK / (s->inputs.size + s->outputs.size) ? p->count : GROUPS;
}

void gt__search(checker *c, int input) {
    search s = {.checker = c, .found = &c->found[input], .part = part_of(c, input)};
    const span all = whole(c, input);
    const int64_t groups = count_groups(c, s.part);
    for (int64_t k = 0; k < groups && !c->stopped; k++) {
        s.splits = splits_for_each(c, groups);
        screen(&s, group_of(c, input, k, groups));
    }
    follow_up(&s, input);
    if (s.found->worst.excess > 0 || s.part->count == 1) return;
    probe p = gt__probe(c, all, AIM_UPHILL, ENTRY_KINK);
    try_together(&s, &p);
    if (s.found->kinks == 0) return;
    p = gt__probe(c, all, AIM_LEVEL, 0); /* finds a gradient that goes in full to each of several tied entries */
    try_together(&s, &p);
}
