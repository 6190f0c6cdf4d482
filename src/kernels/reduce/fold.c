/* The results are cut into tiles along one axis. A tile takes one or two passes over its terms, and is then written. */
#include "kernels/reduce/fold.h"

#include "kernels/element.h"
#include "kernels/lines.h"
#include "kernels/reduce/fold_block.h"

#include <string.h>

enum { X, Y, OUT }; /* operands of the axes */

enum {
    WIDEST_TILE = 1024,
    CACHED_TERMS = 4096, /* a tile of rows holds about this many, so that a second pass finds them in the cache */
    SHORT_ROW = 64,      /* terms, up to which fold_short_rows beats fold_block: by 1.9 times on dot products of 16 */
    VERY_SHORT_ROW = 16, /* up to which it also beats the loops for extremes and plain sums */
    STATE_ARRAYS = sizeof(fold_state) / sizeof(fold_value *),
};

typedef struct {
    job base; /* items: tiles, for each layer */
    const fold_problem *p;
    const axis_list *results, *terms;
    line_axis across, along; /* the innermost axis of each */
    int64_t repeats;         /* of every term, along expanded axes that `terms` leaves out */
    int64_t tile_width, tiles_per_line, tiles;
    int64_t room;         /* for a tile's values */
    int64_t layers;       /* with too few tiles for the threads, each layer takes a share of the terms */
    fold_value *partials; /* then [tiles, layers, room] */
    block_fold *fold;
    int64_t fold_scratch; /* bytes */
    totals_writer *write; /* NULL, unless it suits the kind and the results are adjacent */
    totals_scaling scaling;
} fold_plan;

typedef struct {
    offsets start;
    int64_t width;
    fold_state state;
    double scale;
    char *scratch; /* for the block_fold */
} tile;

static bool finds_position(fold_kind kind) {
    return kind == FOLD_TO_POSITION_OF_MAX || kind == FOLD_TO_POSITION_OF_MIN;
}

static fold_pass first_pass(fold_kind kind) {
    static const fold_pass passes[] = {
        [FOLD_TO_SUM] = PASS_SUM,        [FOLD_TO_MAGNITUDES] = PASS_MAGNITUDES, [FOLD_TO_SQUARES] = PASS_SQUARES,
        [FOLD_TO_DOT] = PASS_DOT,        [FOLD_TO_DEVIATIONS] = PASS_OFFSETS,    [FOLD_TO_NORM] = PASS_SQUARES,
        [FOLD_TO_LOG_OF_SUM] = PASS_SUM, [FOLD_TO_PRODUCT] = PASS_PRODUCT,       [FOLD_TO_MAX] = PASS_MAX,
        [FOLD_TO_MIN] = PASS_MIN,        [FOLD_TO_POSITION_OF_MAX] = PASS_MAX,   [FOLD_TO_POSITION_OF_MIN] = PASS_MIN,
    };
    return passes[kind];
}

static bool is_extreme(fold_pass pass) { return pass == PASS_MAX || pass == PASS_MIN; }

/* ---- Passes */

static fold_state state_in(fold_value *values, int64_t room) {
    return (fold_state){
        .totals = values,
        .origins = values + room,
        .centres = values + 2 * room,
        .exponents = values + 3 * room,
    };
}

static void reset_totals(const fold_plan *f, const tile *t, fold_pass pass) {
    const int64_t room = round_up(t->width, VALUES_PER_VECTOR);
    const size_t bytes = (size_t)room * sizeof(fold_value);
    const bool real = is_real(f->p->x->dtype);
    fold_value identity;
    switch (pass) {
    case PASS_PRODUCT:
        identity = real ? (fold_value){.number = 1} : (fold_value){.whole = 1};
        memset(t->state.exponents, 0, bytes);
        break;
    case PASS_MAX: identity = real ? (fold_value){.number = -HUGE_VAL} : (fold_value){.whole = INT64_MIN}; break;
    case PASS_MIN:
    case PASS_POSITION: identity = real ? (fold_value){.number = HUGE_VAL} : (fold_value){.whole = INT64_MAX}; break;
    default: memset(t->state.totals, 0, bytes); return;
    }
    for (int64_t i = 0; i < room; i++) {
        t->state.totals[i] = identity;
    }
}

/* Over the terms from `begin` to `end` - 1. */
static void run_pass(const fold_plan *f, const tile *t, fold_pass pass, int64_t begin, int64_t end) {
    const tensor *x = f->p->x;
    const tensor *y = f->p->y ? f->p->y : x;
    fold_block b = {
        .pass = pass,
        .dtype = x->dtype,
        .results = t->width,
        .x = {.result_step = f->across.step.of[X], .term_step = f->along.step.of[X]},
        .y = {.result_step = f->across.step.of[Y], .term_step = f->along.step.of[Y]},
        .state = t->state,
        .last_nan = f->p->last_nan,
        .scale = t->scale,
        .scratch = t->scratch,
    };
    reset_totals(f, t, pass);
    int64_t line = begin ? begin / f->along.length : 0;
    int64_t within = begin - line * f->along.length;
    for (int64_t term = begin; term < end; term += b.terms) {
        const offsets at = moved(locate_from(f->terms, 1, line), &f->along, within);
        b.x.data = x->data + (t->start.of[X] + at.of[X]) * size_of(x->dtype);
        b.y.data = y->data + (t->start.of[Y] + at.of[Y]) * size_of(x->dtype);
        b.terms = min64(min64(f->along.length - within, end - term), MOST_TERMS);
        b.first_position = term;
        f->fold(&b);
        within += b.terms;
        if (within == f->along.length) {
            within = 0;
            line++;
        }
    }
}

/* The mean is kept as the first element plus the mean offset from it, as their sum would round. */
static void sum_deviations(const fold_plan *f, const tile *t) {
    const tensor *x = f->p->x;
    const int64_t count = f->terms->count;
    const int64_t room = round_up(t->width, VALUES_PER_VECTOR);
    for (int64_t i = 0; i < room; i++) {
        const int64_t first = moved(t->start, &f->across, min64(i, t->width - 1)).of[X];
        t->state.origins[i].number = get_real(x->dtype, x->data + first * size_of(x->dtype)) * t->scale;
    }
    run_pass(f, t, PASS_OFFSETS, 0, count);
    for (int64_t i = 0; i < room; i++) {
        t->state.centres[i].number = t->state.totals[i].number / (double)count;
    }
    run_pass(f, t, PASS_DEVIATIONS, 0, count);
}

static void find_totals(const fold_plan *f, const tile *t) {
    const fold_kind kind = f->p->kind;
    if (kind == FOLD_TO_DEVIATIONS && f->terms->count > 0) {
        sum_deviations(f, t);
        return;
    }
    run_pass(f, t, first_pass(kind), 0, f->terms->count);
    if (finds_position(kind)) {
        memcpy(t->state.origins, t->state.totals, (size_t)round_up(t->width, VALUES_PER_VECTOR) * sizeof(fold_value));
        run_pass(f, t, PASS_POSITION, 0, f->terms->count);
    }
}

/* ---- From totals to results */

static bool sums_squares(fold_kind kind) {
    return kind == FOLD_TO_SQUARES || kind == FOLD_TO_NORM || kind == FOLD_TO_DEVIATIONS;
}

static double repeated(const fold_plan *f, double total) { return total * (double)f->repeats; }

/* The result for a total of mantissa * 2^exponent, without leaving the range on the way. */
static double result_of_split(const fold_plan *f, double total, double exponent) {
    const fold_problem *p = f->p;
    int more = 0;
    double mantissa = repeated(f, isfinite(total) ? frexp(total, &more) : total);
    exponent += more;
    if (p->kind == FOLD_TO_LOG_OF_SUM) {
        const double sum = times_power_of_two(mantissa, exponent);
        return (isinf(sum) ? log(mantissa) + exponent * log(2) : log(sum)) / p->divisor * p->factor;
    }
    if (p->kind == FOLD_TO_NORM) {
        const double half = floor(exponent / 2);
        mantissa = sqrt(times_power_of_two(mantissa, exponent - 2 * half));
        exponent = half;
    }
    return times_power_of_two(mantissa / p->divisor * p->factor, exponent);
}

/* Sums one result of F64 again, with its elements times 2^shift. */
NEVER_INLINE static double rescaled_result(const fold_plan *f, offsets start, int shift) {
    fold_value values[STATE_ARRAYS * VALUES_PER_VECTOR];
    const tile one = {
        .start = start, .width = 1, .state = state_in(values, VALUES_PER_VECTOR), .scale = ldexp(1, shift)};
    find_totals(f, &one);
    return result_of_split(f, one.state.totals[0].number, sums_squares(f->p->kind) ? -2 * shift : -shift);
}

static double result_of(const fold_plan *f, const tile *t, int64_t i) {
    enum { SHIFT = 600 }; /* after it, the squares that matter and their sum are in range */
    const fold_problem *p = f->p;
    const double total = t->state.totals[i].number;
    if (p->kind == FOLD_TO_PRODUCT)
        return times_power_of_two(total / p->divisor * p->factor, t->state.exponents[i].number);
    if (HAS_F64 && p->x->dtype == GT_F64 && !is_extreme(first_pass(p->kind))) {
        const offsets start = moved(t->start, &f->across, i);
        if (!isfinite(total)) return rescaled_result(f, start, -SHIFT);
        if (total < f->scaling.least_sure) return rescaled_result(f, start, SHIFT);
    }
    double result = repeated(f, total);
    if (p->kind == FOLD_TO_NORM) result = sqrt(result);
    if (p->kind == FOLD_TO_LOG_OF_SUM) result = log(result);
    result = result / p->divisor * p->factor;
    return isfinite(result) ? result : result_of_split(f, total, 0);
}

static void write_tile(const fold_plan *f, const tile *t) {
    const fold_problem *p = f->p;
    const gt_dtype dtype = p->out->dtype;
    const fold_value *totals = t->state.totals;
    char *first = p->out->data + t->start.of[OUT] * size_of(dtype);
    if (f->write && f->write(&t->state, t->width, &f->scaling, first)) return;
    for (int64_t i = 0; i < t->width; i++) {
        const int64_t offset = moved(t->start, &f->across, i).of[OUT];
        char *out = p->out->data + offset * size_of(dtype);
        if (!is_real(p->x->dtype)) {
            put_integer(dtype, out, wrapping_mul(totals[i].whole, f->repeats));
        } else if (finds_position(p->kind)) {
            put_integer(GT_I64, out, (int64_t)fabs(totals[i].number));
        } else if (p->exponents) {
            put_real(GT_F64, out, totals[i].number);
            ((double *)p->exponents->data)[offset] = t->state.exponents[i].number;
        } else {
            put_real(dtype, out, result_of(f, t, i));
        }
    }
}

/* ---- Jobs */

static tile tile_at(const fold_plan *f, int64_t number, fold_state state, char *scratch) {
    const int64_t line = f->tiles_per_line == 1 ? number : number / f->tiles_per_line;
    const int64_t first = (number - line * f->tiles_per_line) * f->tile_width;
    return (tile){
        .start = moved(locate_from(f->results, 1, line), &f->across, first),
        .width = min64(f->tile_width, f->across.length - first),
        .state = state,
        .scale = 1,
        .scratch = scratch,
    };
}

static void fold_tiles(const job *work, const span *share) {
    const fold_plan *f = (const fold_plan *)work;
    const fold_state state = state_in((fold_value *)(share->scratch + f->fold_scratch), f->room);
    for (int64_t item = share->begin; item < share->end; item++) {
        const tile t = tile_at(f, item, state, share->scratch);
        find_totals(f, &t);
        write_tile(f, &t);
    }
}

static void fold_layers(const job *work, const span *share) {
    const fold_plan *f = (const fold_plan *)work;
    const int64_t each = ceil_div(f->terms->count, f->layers);
    for (int64_t item = share->begin; item < share->end; item++) {
        const tile t =
            tile_at(f, item / f->layers, (fold_state){.totals = f->partials + item * f->room}, share->scratch);
        const int64_t begin = item % f->layers * each;
        run_pass(f, &t, first_pass(f->p->kind), begin, min64(begin + each, f->terms->count));
    }
}

/* Folds each tile's later layers into its first. */
static void join_layers(const gt_context *ctx, const fold_plan *f) {
    const fold_pass pass = first_pass(f->p->kind);
    const bool real = is_real(f->p->x->dtype);
    block_fold *fold = real ? VARIANT_FOR(ctx, fold_block, GT_F64) : gt__fold_integers;
    for (int64_t number = 0; number < f->tiles; number++) {
        const tile t = tile_at(f, number, (fold_state){.totals = f->partials + number * f->layers * f->room}, NULL);
        const fold_operand later = {.data = (char *)(t.state.totals + f->room), .result_step = 1, .term_step = f->room};
        fold(&(fold_block){
            .pass = is_extreme(pass) ? pass : PASS_SUM,
            .dtype = real ? GT_F64 : GT_I64,
            .results = t.width,
            .terms = f->layers - 1,
            .x = later,
            .y = later,
            .state = t.state,
            .scale = 1,
        });
        write_tile(f, &t);
    }
}

/* ---- Planning */

/* How far a step along the axis goes in memory. An axis that is expanded in both inputs sorts last. */
static uint64_t reach_of(const line_axis *axis) {
    return (uint64_t)max64(llabs(axis->step.of[X]), llabs(axis->step.of[Y])) - 1;
}

static void insert_by_reach(axis_list *list, line_axis axis) {
    int place = list->rank++;
    for (; place > 0 && reach_of(&list->at[place - 1]) > reach_of(&axis); place--) {
        list->at[place] = list->at[place - 1];
    }
    list->at[place] = axis;
}

static void merge_axes(axis_list *list) {
    const int rank = list->rank;
    clear_axes(list);
    for (int i = 0; i < rank; i++) {
        add_outer_axis(list, list->at[i]);
    }
}

/* Widens the axis by an input's own, which is `back` from its end. */
static void broadcast_into(line_axis *axis, int operand, const tensor *t, int back) {
    if (!t || back > t->rank || t->shape[t->rank - back] == 1) return;
    axis->length = t->shape[t->rank - back];
    axis->step.of[operand] = t->stride[t->rank - back];
}

/* Lists the axes in the order of memory. Returns how often each term counts. */
static int64_t sort_axes(const fold_problem *p, axis_list *results, axis_list *terms) {
    const int rank = p->y && p->y->rank > p->x->rank ? p->y->rank : p->x->rank;
    const bool may_skip_repeats = p->kind != FOLD_TO_PRODUCT && !p->last_nan;
    int64_t repeats = 1;
    int64_t out_step = 1;
    clear_axes(results);
    clear_axes(terms);
    for (int back = 1; back <= rank; back++) {
        line_axis axis = {.length = 1};
        broadcast_into(&axis, X, p->x, back);
        broadcast_into(&axis, Y, p->y, back);
        if (axis.length == 1) continue;
        if (!has_axis(p->axes, rank - back)) {
            axis.step.of[OUT] = out_step;
            out_step *= axis.length;
            insert_by_reach(results, axis);
        } else if (may_skip_repeats && axis.length > 0 && axis.step.of[X] == 0 && axis.step.of[Y] == 0) {
            repeats *= axis.length;
        } else {
            insert_by_reach(terms, axis);
        }
    }
    merge_axes(results);
    merge_axes(terms);
    return is_extreme(first_pass(p->kind)) ? 1 : repeats;
}

/* Whether the totals of shares of the terms can be joined. */
static bool may_layer(fold_kind kind) {
    return kind != FOLD_TO_DEVIATIONS && kind != FOLD_TO_PRODUCT && !finds_position(kind);
}

/* Narrow tiles of rows are for the cache and the threads. If a result has several rows, a wide tile reads them in
 * order. */
static void plan_tiles(fold_plan *f) {
    const bool prefers_wide = f->terms->rank > 1 && may_layer(f->p->kind);
    const bool has_rows = reach_of(&f->along) < reach_of(&f->across);
    const bool is_narrow = has_rows && !prefers_wide && f->along.length > CACHED_TERMS / WIDEST_TILE;
    f->tile_width = min64(f->across.length, is_narrow ? ceil_div(CACHED_TERMS, f->along.length) : WIDEST_TILE);
    f->tiles_per_line = ceil_div(f->across.length, f->tile_width);
    f->tiles = f->results->count / f->across.length * f->tiles_per_line;
    f->room = round_up(f->tile_width, VALUES_PER_VECTOR);
}

/* Whether a totals_writer can make the results. */
static bool is_plainly_scaled(const fold_problem *p, int64_t repeats) {
    if (p->kind == FOLD_TO_NORM) return repeats == 1;
    return is_real(p->out->dtype) && p->kind != FOLD_TO_LOG_OF_SUM && !p->exponents;
}

static totals_scaling scaling_of(const fold_problem *p, double repeats) {
    const double least_sure_of_squares = 0x1p-900; /* a smaller sum of F64 may have lost some to underflow */
    const bool may_underflow = p->x->dtype == GT_F64 && first_pass(p->kind) == PASS_SQUARES;
    return (totals_scaling){
        .divisor = p->divisor,
        .factor = p->factor * repeats,
        .least_sure = may_underflow ? least_sure_of_squares : -HUGE_VAL,
        .takes_root = p->kind == FOLD_TO_NORM,
        .has_exponents = p->kind == FOLD_TO_PRODUCT,
    };
}

/* Sums along an axis of 2 gain 3 times, and products along one of 8 gain 2 times. */
static bool suits_turning(const fold_plan *f) {
    enum { LONG_SIDE = 32 };
    const bool has_rows = reach_of(&f->along) < reach_of(&f->across);
    const int64_t inner = has_rows ? f->along.length : f->across.length;
    const int64_t outer = has_rows ? f->across.length : f->along.length;
    const int64_t longest = has_rows && f->p->kind == FOLD_TO_PRODUCT ? MOST_TURNED : FEW_TERMS;
    return !SAVES_SPACE && is_real(f->p->x->dtype) && inner > 1 && inner <= longest && outer >= LONG_SIDE;
}

static block_fold *choose_loop(const gt_context *ctx, const fold_plan *f) {
    const gt_dtype dtype = f->p->x->dtype;
    const fold_pass pass = first_pass(f->p->kind);
    if (!is_real(dtype)) return gt__fold_integers;
    if (suits_turning(f)) return VARIANT_FOR(ctx, fold_turned, dtype);
    const bool has_rows = f->along.step.of[X] == 1 && (pass != PASS_DOT || f->along.step.of[Y] == 1);
    if (SAVES_SPACE || !has_rows || pass == PASS_PRODUCT) return VARIANT_FOR(ctx, fold_block, dtype);
    const bool has_short_rows = f->along.length <= (is_extreme(pass) ? VERY_SHORT_ROW : SHORT_ROW);
    if (has_short_rows && f->across.length >= VALUES_PER_VECTOR) return VARIANT_FOR(ctx, fold_short_rows, dtype);
    return is_extreme(pass) ? VARIANT_FOR(ctx, fold_extremes, dtype) : VARIANT_FOR(ctx, fold_block, dtype);
}

NEVER_INLINE static void fold_in_tiles(gt_context *ctx, const fold_problem *p) {
    const gt_dtype dtype = p->x->dtype;
    axis_list results;
    axis_list terms;
    const int64_t repeats = sort_axes(p, &results, &terms);
    INVARIANT(results.count == p->out->count);
    fold_plan f = {
        .base = {.run = fold_tiles, .cost = (double)results.count * (double)terms.count},
        .p = p,
        .results = &results,
        .terms = &terms,
        .across = innermost_axis(&results),
        .along = innermost_axis(&terms),
        .repeats = repeats,
    };
    f.fold = choose_loop(ctx, &f);
    f.fold_scratch = suits_turning(&f) ? 2 * TURNED_BYTES : 0;
    f.base.scratch_bytes = f.fold_scratch;
    const bool has_adjacent_results = f.across.length == 1 || f.across.step.of[OUT] == 1;
    f.scaling = scaling_of(p, (double)repeats);
    if (has_adjacent_results && is_plainly_scaled(p, repeats)) f.write = VARIANT_FOR(ctx, write_totals, dtype);
    plan_tiles(&f);
    f.layers = parts_for(ctx, terms.count, f.base.cost);
    if (!HAS_F64 || !may_layer(p->kind) || f.tiles >= f.layers) { /* layers are joined in F64 */
        f.base.items = f.tiles;
        f.base.scratch_bytes += STATE_ARRAYS * f.room * (int64_t)sizeof(fold_value);
        gt__run_job(ctx, &f.base);
        return;
    }
    f.base.run = fold_layers;
    f.base.items = f.tiles * f.layers;
    f.partials = gt__scratch(ctx, f.base.items * f.room, sizeof(fold_value));
    gt__run_job(ctx, &f.base);
    if (ok(ctx)) join_layers(ctx, &f);
    gt__end_scratch(ctx, f.partials);
}

/* ---- Most sums are short, and over neighbouring axes of a contiguous tensor. Tiles would cost more than they do. */

typedef struct {
    job base; /* items: outer */
    const plain_sums *sums;
    plain_summer *sum;
    _Atomic bool *in_doubt;
} plain_job;

static void sum_share(const job *work, const span *share) {
    const plain_job *j = (const plain_job *)work;
    if (!j->sum(j->sums, share->begin, share->end)) *j->in_doubt = true;
}

static bool walks_well(const plain_sums *m, int64_t outer, gt_dtype dtype) {
    enum { FEW_ROWS = 16, CACHED_BYTES = 32 * 1024 }; /* with either, a walk down each column stays in the cache */
    enum { MANY_ROWS = 512 };                         /* which repay turning a few columns */
    if (m->terms > MOST_TERMS) return false;
    if (m->inner == 1) return m->terms > VERY_SHORT_ROW || outer <= FEW_ROWS;
    if (m->inner <= FEW_TERMS && m->terms > MANY_ROWS) return false;
    return m->terms <= FEW_ROWS || m->terms * m->inner * size_of(dtype) <= CACHED_BYTES;
}

/* False if it is left to the tiles: for their threads, their order in memory, or their care for the range. */
static bool try_summing_plainly(gt_context *ctx, const fold_problem *p) {
    const tensor *x = p->x;
    if (SAVES_SPACE || p->kind != FOLD_TO_SUM || !x->contiguous || !is_real(x->dtype)) return false;
    plain_sums m = {
        .out = p->out->data, .x = x->data, .terms = 1, .inner = 1, .divisor = p->divisor, .factor = p->factor};
    int64_t outer = 1;
    for (int axis = 0; axis < x->rank; axis++) {
        const int64_t length = x->shape[axis];
        if (has_axis(p->axes, axis)) {
            if (m.inner > 1 && length != 1) return false;
            m.terms *= length;
        } else if (m.terms == 1) {
            outer *= length;
        } else {
            m.inner *= length;
        }
    }
    const int parts = parts_for(ctx, x->count, (double)x->count);
    if (outer < parts || !walks_well(&m, outer, x->dtype)) return false;
    plain_summer *sum = VARIANT_FOR(ctx, sum_plainly, x->dtype);
    if (parts == 1) return sum(&m, 0, outer);
    _Atomic bool in_doubt = false;
    const plain_job j = {
        .base = {.run = sum_share, .items = outer, .cost = (double)x->count},
        .sums = &m,
        .sum = sum,
        .in_doubt = &in_doubt,
    };
    gt__run_job(ctx, &j.base);
    return !in_doubt;
}

void gt__fold(gt_context *ctx, const fold_problem *p) {
    if (is_left_out(p->x->dtype)) {
        gt__refuse_f64(ctx, p);
    } else if (p->out->count > 0 && !try_summing_plainly(ctx, p)) {
        fold_in_tiles(ctx, p);
    }
}
