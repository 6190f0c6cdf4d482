/* Convolution with one input and one output channel in each group, and its two gradients. */
#include "kernels/planes.h"

enum { WINDOWS_AT_ONCE = 32 }; /* summed in the dtype before they join a double */

static void add_to_output(const interleaved *shared, const window_run *run) {
    const interleaved w = *shared; /* a copy that stores cannot alias */
    for (int64_t out = run->out, pixel = run->pixel; out < run->end; out++, pixel += run->step) {
        vec sum = get(&w, CONV_OUTPUT, out);
        for (const tap *t = run->taps; t < run->taps_end; t++)
            sum += get(&w, CONV_INPUT, pixel + t->pixel) * get(&w, CONV_WEIGHT, t->index);
        put(&w, CONV_OUTPUT, out, sum);
    }
}

static void add_to_input(const interleaved *shared, const window_run *run) {
    const interleaved w = *shared;
    const window_run r = *run;
    for (const tap *t = r.taps; t < r.taps_end; t++) {
        const vec weight = get(&w, CONV_WEIGHT, t->index);
        for (int64_t out = r.out, pixel = r.pixel + t->pixel; out < r.end; out++, pixel += r.step)
            put(&w, CONV_INPUT, pixel, get(&w, CONV_INPUT, pixel) + get(&w, CONV_OUTPUT, out) * weight);
    }
}

static void add_to_weight(const interleaved *shared, const window_run *run) {
    const interleaved w = *shared;
    const window_run r = *run;
    for (const tap *t = r.taps; t < r.taps_end; t++)
        for (int64_t out = r.out, pixel = r.pixel + t->pixel; out < r.end;) {
            vec sum = {0};
            for (const int64_t end = min64(out + WINDOWS_AT_ONCE, r.end); out < end; out++, pixel += r.step)
                sum += get(&w, CONV_INPUT, pixel) * get(&w, CONV_OUTPUT, out);
            w.totals[t->index] += __builtin_convertvector(sum, wide);
        }
}

static interleaved lay_out_depthwise(const conv_job *c, char *start) {
    interleaved w = lay_out_planes(&c->window, c->samples * c->groups, volume(c->window.size), start);
    carver rest = {start, w.bytes};
    w.totals = carve(&rest, c->wanted == CONV_WEIGHT ? w.elements[CONV_WEIGHT] : 0, sizeof(wide));
    w.bytes = rest.used;
    return w;
}

/* Interleaves the weights of the planes from `first` on, and returns their biases. */
static vec gather_weights(const conv_job *c, const interleaved *w, int64_t first) {
    const int64_t taps = w->elements[CONV_WEIGHT];
    vec bias = {0};
    for (int64_t lane = 0; lane < w->width; lane++) {
        const int64_t channel = (first + lane) % c->groups;
        const real *weight = (const real *)c->operand[CONV_WEIGHT] + channel * taps;
        for (int64_t i = 0; i < taps; i++)
            w->buffer[CONV_WEIGHT][i * w->width + lane] = weight[i];
        if (c->bias) bias[lane] = ((const real *)c->bias)[channel];
    }
    return bias;
}

static void run_depthwise(const old_job *work, const span *share) {
    const conv_job *c = (const conv_job *)work;
    const int64_t planes = c->samples * c->groups;
    const conv_role wanted = c->wanted;
    interleaved w = lay_out_depthwise(c, share->scratch);
    for (int64_t first = share->begin * LANES; first < min64(share->end * LANES, planes); first += LANES) {
        w.width = min64(LANES, planes - first);
        for (conv_role role = CONV_INPUT; role <= CONV_OUTPUT; role += CONV_OUTPUT)
            if (role != wanted) interleave(&w, role, (const real *)c->operand[role] + first * w.elements[role]);
        if (wanted == CONV_WEIGHT) {
            memset(w.totals, 0, (size_t)w.elements[wanted] * sizeof(wide));
            each_window(&w, add_to_weight);
            for (int64_t at = 0; at < w.elements[wanted]; at++)
                put(&w, wanted, at, __builtin_convertvector(w.totals[at], vec));
        } else {
            const vec bias = gather_weights(c, &w, first);
            for (int64_t at = 0; at < w.elements[wanted]; at++)
                put(&w, wanted, at, bias);
            each_window(&w, wanted == CONV_INPUT ? add_to_input : add_to_output);
        }
        separate(&w, wanted, (real *)c->operand[wanted] + first * w.elements[wanted]);
    }
}

static int64_t depthwise_scratch(const old_job *work) { return lay_out_depthwise((const conv_job *)work, NULL).bytes; }

void VARIANT(install_depthwise)(kernel_set *set) { set->depthwise = (kernel){run_depthwise, depthwise_scratch}; }
