/* Prints a tensor as NumPy does with its default options. */
#include "core/call.h"
#include "kernels/element.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* NumPy's options. */
enum { PRECISION = 8, LINE_WIDTH = 75, SUMMARY_ABOVE = 1000, EDGE_ITEMS = 3 };

/* It turns to exponents below this magnitude, and where the magnitudes in an array differ by more than this factor. */
#define POSITIONAL_START 1e-4
enum { POSITIONAL_SPREAD = 1000 };

enum { WORD = 64 };          /* bytes for a number's text */
enum { SCALAR_PLACES = 24 }; /* enough for any scalar to read back as itself */

/* A finite number as text around its point; "whole" has the sign. */
typedef struct {
    char whole[WORD];
    char fraction[WORD];
    int exponent;
} decimal;

/* The exponent is 0 unless `scientific`. Digits are picked out, as the locale chooses what stands between them. */
static decimal rounded(double x, bool scientific, int places) {
    char text[WORD];
    (void)snprintf(text, sizeof text, scientific ? "%.*e" : "%.*f", places, x);
    decimal d = {0};
    const char *at = text + strspn(text, "-0123456789");
    memcpy(d.whole, text, (size_t)(at - text));
    while (*at && *at != 'e' && !isdigit((unsigned char)*at)) {
        at++;
    }
    memcpy(d.fraction, at, (size_t)places);
    if (scientific) d.exponent = (int)strtol(at + places + 1, NULL, 10);
    return d;
}

/* With the fewest places that read back as x, but no more than `most`. */
static decimal shortest(double x, gt_dtype dtype, bool scientific, int most) {
    decimal d;
    for (int places = 0;; places++) {
        d = rounded(x, scientific, places);
        char text[3 * WORD];
        (void)snprintf(text, sizeof text, "%s%se%d", d.whole, d.fraction, d.exponent - places);
        const double read_back = dtype == GT_F32 ? (double)strtof(text, NULL) : strtod(text, NULL);
        if (places == most || read_back == x) break;
    }
    for (size_t end = strlen(d.fraction); end && d.fraction[end - 1] == '0'; end--) {
        d.fraction[end - 1] = '\0';
    }
    return d;
}

static const char *not_finite(double x) {
    if (isnan(x)) return "nan";
    return x > 0 ? "inf" : "-inf";
}

typedef struct {
    const tensor *t;
    FILE *stream;
    bool summary, scientific;
    double smallest, largest;              /* finite magnitudes but 0 */
    int whole, fraction, exponent, widest; /* columns of the three parts, and of the widest special value */
    int column;
} printer;

/* The next index to show along an axis. */
static int64_t next_shown(const printer *p, int64_t length, int64_t i) {
    return p->summary && length > 2 * (int64_t)EDGE_ITEMS && i + 1 == EDGE_ITEMS ? length - EDGE_ITEMS : i + 1;
}

static const char *step(const printer *p, const char *at, int axis, int64_t i) {
    return at + i * p->t->stride[axis] * size_of(p->t->dtype);
}

static void each_shown(printer *p, const char *at, int axis, void (*visit)(printer *p, const char *at)) {
    if (axis == p->t->rank) {
        visit(p, at);
        return;
    }
    for (int64_t i = 0; i < p->t->shape[axis]; i = next_shown(p, p->t->shape[axis], i)) {
        each_shown(p, step(p, at, axis, i), axis + 1, visit);
    }
}

static void note_range(printer *p, const char *at) {
    const double size = fabs(get_real(p->t->dtype, at));
    if (!isfinite(size) || size == 0) return;
    p->smallest = fmin(p->smallest, size);
    p->largest = fmax(p->largest, size);
}

static void widen(int *columns, size_t needed) {
    if ((int)needed > *columns) *columns = (int)needed;
}

static void note_width(printer *p, const char *at) {
    const double x = get_real(p->t->dtype, at);
    if (!is_real(p->t->dtype)) {
        widen(&p->whole, (size_t)snprintf(NULL, 0, "%" PRId64, get_integer(p->t->dtype, at)));
    } else if (!isfinite(x)) {
        widen(&p->widest, strlen(not_finite(x)));
    } else {
        const decimal d = shortest(x, p->t->dtype, p->scientific, PRECISION);
        widen(&p->whole, strlen(d.whole));
        widen(&p->fraction, strlen(d.fraction));
        if (p->scientific) widen(&p->exponent, strlen(abs(d.exponent) < 100 ? "e+99" : "e+100"));
    }
}

static void format(const printer *p, const char *at, char *word, size_t size) {
    const double x = get_real(p->t->dtype, at);
    if (!is_real(p->t->dtype)) {
        (void)snprintf(word, size, "%*" PRId64, p->whole, get_integer(p->t->dtype, at));
    } else if (!isfinite(x)) {
        (void)snprintf(word, size, "%*s", p->whole + 1 + p->fraction + p->exponent, not_finite(x));
    } else if (p->scientific) {
        const decimal d = rounded(x, true, p->fraction);
        (void)snprintf(word, size, "%*s.%se%+0*d", p->whole, d.whole, d.fraction, p->exponent - 1, d.exponent);
    } else {
        const decimal d = shortest(x, p->t->dtype, false, PRECISION);
        (void)snprintf(word, size, "%*s.%-*s", p->whole, d.whole, p->fraction, d.fraction);
    }
}

/* Adds a word to the row. The blanks that pad the last one wait in `owed`, as a line does not end in any. */
static void add_word(printer *p, const char *word, int *owed) {
    const int indent = p->t->rank;
    const int length = (int)strlen(word);
    if (p->column > indent && p->column + length > LINE_WIDTH - indent) {
        (void)fputc('\n', p->stream);
        p->column = indent;
        *owed = indent;
    }
    int inked = length;
    while (word[inked - 1] == ' ') {
        inked--;
    }
    (void)fprintf(p->stream, "%*s%.*s", *owed, "", inked, word);
    *owed = length - inked + 1;
    p->column += length + 1;
}

static void start_line(const printer *p, int axis) {
    for (int blank = axis + 1; blank < p->t->rank; blank++) {
        (void)fputc('\n', p->stream);
    }
    (void)fprintf(p->stream, "%*s", axis + 1, "");
}

static void print_axis(printer *p, const char *at, int axis) {
    const int64_t length = p->t->shape[axis];
    const bool is_row = axis + 1 == p->t->rank;
    int owed = 0;
    p->column = p->t->rank;
    (void)fputc('[', p->stream);
    int64_t previous = -1;
    for (int64_t i = 0; i < length; i = next_shown(p, length, i)) {
        const bool after_gap = i > previous + 1;
        previous = i;
        if (is_row) {
            char word[3 * WORD];
            format(p, step(p, at, axis, i), word, sizeof word);
            if (after_gap) add_word(p, "...", &owed);
            add_word(p, word, &owed);
            continue;
        }
        if (i > 0) start_line(p, axis);
        if (after_gap) {
            (void)fputs("...", p->stream);
            start_line(p, axis);
        }
        print_axis(p, step(p, at, axis, i), axis + 1);
    }
    (void)fprintf(p->stream, "%*s]", owed ? owed - 1 : 0, "");
}

/* From this size on, NumPy turns to exponents. */
static double positional_end(gt_dtype dtype, bool scalar) {
    if (dtype == GT_F32) return 1e6;
    return scalar ? 1e16 : 1e8;
}

static void print_array(FILE *stream, const tensor *t) {
    printer p = {.t = t, .stream = stream, .summary = t->count > SUMMARY_ABOVE, .smallest = INFINITY};
    each_shown(&p, t->data, 0, note_range);
    const double least = t->dtype == GT_F32 ? (double)(float)POSITIONAL_START : POSITIONAL_START;
    p.scientific = p.largest >= positional_end(t->dtype, false) || p.smallest < least ||
                   p.largest / p.smallest > POSITIONAL_SPREAD;
    each_shown(&p, t->data, 0, note_width);
    widen(&p.whole, (size_t)max64(p.widest - (1 + p.fraction + p.exponent), 0));
    print_axis(&p, t->data, 0);
}

static void print_scalar(FILE *stream, const tensor *t) {
    const double x = get_real(t->dtype, t->data);
    if (!is_real(t->dtype)) {
        (void)fprintf(stream, "%" PRId64, get_integer(t->dtype, t->data));
    } else if (!isfinite(x)) {
        (void)fputs(not_finite(x), stream);
    } else {
        const bool scientific = x != 0 && (fabs(x) < POSITIONAL_START || fabs(x) >= positional_end(t->dtype, true));
        const decimal d = shortest(x, t->dtype, scientific, SCALAR_PLACES);
        if (scientific) {
            (void)fprintf(stream, "%s%s%se%+03d", d.whole, *d.fraction ? "." : "", d.fraction, d.exponent);
        } else {
            (void)fprintf(stream, "%s.%s", d.whole, *d.fraction ? d.fraction : "0");
        }
    }
}

static void print(gt_context *ctx, FILE *stream, const tensor *t) {
    if (!gt__check_pointer(ctx, stream, "the stream")) return;
    note_crossing(ctx, GIVES_VALUE);
    if (t->count == 0) {
        (void)fputs("[]", stream);
    } else if (t->rank == 0) {
        print_scalar(stream, t);
    } else {
        print_array(stream, t);
    }
    (void)fputc('\n', stream);
    gt__check_stream(ctx, stream);
}

gt_status gt_print(FILE *stream, gt_tensor t) {
    call c;
    gt_context *ctx = ENTER(&c, t);
    if (ok(ctx)) print(ctx, stream, tensor_of(t));
    return leave_with_status(&c);
}
