#include "second_point.h"
#include "evaluate.h"

/* How far entries move, as a share of their array's scale. A forgotten gain of 1 is then an error of 12 to 25%, which
 * shows even through a whole model's F32 loss. */
static const double SHIFT = 0.25;
static const double SHIFT_IN_16_BITS = 0.5;

/* The same, where that has left the domain. */
static const double SMALL_SHIFT = 0x1p-6;

/* Values up to this size are not shrunk. */
static const double MODERATE = 2;

/* Entries keep their signs, and so stay in most domains. The ways are tried in this order. */
typedef enum {
    MOVE_WITHIN_RANGE, /* no entry becomes the largest in size, as a probability of 1 must not */
    MOVE_SLIGHTLY_IN,
    MOVE_SLIGHTLY_OUT,
    MOVE_WAYS
} move_way;

/* Whether zeros may become negative. Zeros among positive values may be the end of the domain, and so may any zeros of
 * a kernel that needs a `step` to stay inside. */
static bool may_be_negative(const checker *c, range all, double largest) {
    for (int64_t i = all.first; i < all.end; i++) {
        if (c->origin[i] < 0) return true;
    }
    return largest == 0 && c->options.step == 0;
}

static double shrinking_factor(const checker *c, int input) {
    const double size = gt__typical_size(c->origin, part_of(c, input));
    return size > MODERATE ? ldexp(1, -ilogb(size)) : 1;
}

/* Sets one input's entries of `point`. */
static void draw(checker *c, int input, move_way way, double factor) {
    const part *p = part_of(c, input);
    const range all = whole(c, input);
    const double largest = gt__largest_size(c->origin, p);
    /* Entries near the domain's end at 0 can take only tiny steps, so they go well away from it. */
    const double size = c->inputs[input].keeps_sign ? largest : gt__typical_size(c->origin, p);
    const double scale = fmax(c->inputs[input].spread, c->options.step == 0 ? size : 0);
    const double share = is_16_bit(c->precision) ? SHIFT_IN_16_BITS : SHIFT;
    const double reach = (way == MOVE_WITHIN_RANGE ? share : SMALL_SHIFT) * scale;
    const bool zeros_take_any_sign = way == MOVE_WITHIN_RANGE && may_be_negative(c, all, largest);
    /* Moves to both sides leave a row's norm nearly as it was, and 16 bits would not show that it is stale. */
    const bool all_go_in = is_16_bit(c->precision);
    for (int64_t i = all.first; i < all.end; i++) {
        const double x = c->origin[i];
        const double weight = next_weight(c);
        const double shift = reach * fabs(weight);
        const bool prefers_in = all_go_in || weight < 0 || fabs(x) + shift > largest;
        const bool goes_in = way == MOVE_WITHIN_RANGE ? prefers_in : way == MOVE_SLIGHTLY_IN;
        const double moved = goes_in && fabs(x) > shift ? fabs(x) - shift : fabs(x) + shift;
        /* Biases of 0 that all became negative would turn off every ReLU, and the point would show nothing. */
        const bool is_negative = x < 0 || (x == 0 && zeros_take_any_sign && weight < 0 && i > all.first);
        c->point[i] = rounded(storage_of(c, input), factor * (is_negative ? -moved : moved));
    }
}

void gt__forward_elsewhere(checker *c) {
    for (int input = 0; input < c->subject->inputs.count; input++) {
        draw(c, input, MOVE_WITHIN_RANGE, 1);
    }
    gt__forward_at_point(c, c->values);
    gt__put_point_back(c);
}

static bool point_is_in_domain(checker *c) {
    gt__forward_at_point(c, c->values);
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        if (!isfinite(c->values[j]) && c->values[j] != c->base[j]) return false;
    }
    return true;
}

/* Moves one input at a time, in the first way that stays in the domain. Returns whether any has moved. */
static bool draw_with_care(checker *c) {
    bool any_moved = false;
    gt__put_point_back(c);
    for (int input = 0; input < c->subject->inputs.count; input++) {
        bool has_moved = false;
        for (int way = 0; way < MOVE_WAYS && !has_moved; way++) {
            draw(c, input, (move_way)way, 1);
            has_moved = point_is_in_domain(c);
        }
        const range all = whole(c, input);
        if (!has_moved) copy_values(c->point + all.first, c->origin + all.first, length_of(all));
        any_moved |= has_moved;
    }
    return any_moved;
}

static bool gradient_is_finite(const checker *c) {
    for (int64_t i = 0; i < c->subject->inputs.size; i++) {
        if (!isfinite(c->plain_gradient[i])) return false;
    }
    return true;
}

bool gt__move_to_second_point(checker *c, bool shrinks) {
    const part_list *inputs = &c->subject->inputs;
    gt__finish_batch(c);
    for (int input = 0; input < inputs->count; input++) {
        draw(c, input, MOVE_WITHIN_RANGE, shrinks ? shrinking_factor(c, input) : 1);
    }
    if (point_is_in_domain(c)) {
        for (int input = 0; input < inputs->count && shrinks; input++) {
            c->inputs[input].spread *= shrinking_factor(c, input);
            c->inputs[input].step *= shrinking_factor(c, input);
        }
    } else {
        c->diagnosis.lacks_second_point = !draw_with_care(c);
    }
    copy_values(c->origin, c->point, inputs->size);
    for (int64_t i = 0; i < inputs->size; i++) {
        const bool was_hidden = (c->flags[i] & ENTRY_HIDDEN) || !(c->flags[i] & ENTRY_JUDGED);
        c->flags[i] = was_hidden ? ENTRY_HIDDEN : 0;
    }
    c->is_at_second_point = true;
    const bool is_usable = gt__evaluate_origin(c) < 0 && gradient_is_finite(c);
    c->diagnosis.lacks_second_point |= !is_usable;
    return is_usable;
}
