#include "printf.h"

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { NO_PRECISION = -1, USUAL_PRECISION = 6, EXACT_DIGITS = 15, MOST_DIGITS = 22 /* 64 bits in octal */ };

/* Text goes to `write`, or to `text` as far as it fits. All of it is counted. */
typedef struct {
    int (*write)(int c, FILE *stream); /* a pointer, so that messages alone link no streams */
    FILE *stream;
    char *text;
    size_t size, length;
} output;

static void put(output *out, char c) {
    if (out->write) (void)out->write(c, out->stream);
    if (out->length + 1 < out->size) out->text[out->length] = c;
    out->length++;
}

static void repeat(output *out, char c, int count) {
    for (int i = 0; i < count; i++) {
        put(out, c);
    }
}

/* ---- Numbers */

static void put_integer(output *out, uint64_t number, unsigned base, int fewest_digits, bool in_capitals) {
    char digits[MOST_DIGITS];
    int count = 0;
    for (; number > 0; number /= base) {
        digits[count++] = (in_capitals ? "0123456789ABCDEF" : "0123456789abcdef")[number % base];
    }
    repeat(out, '0', fewest_digits - count);
    while (count > 0) {
        put(out, digits[--count]);
    }
}

/* digits * 10^last */
typedef struct {
    uint64_t digits;
    int last;
} decimal;

/* x / 10^power, in steps that a double holds exactly. */
static double scaled_down(double x, int power) {
    enum { LARGEST_EXACT_POWER = 22 };
    for (int left = power < 0 ? -power : power; left > 0;) {
        double factor = 1;
        for (int i = 0; i < LARGEST_EXACT_POWER && left > 0; i++, left--) {
            factor *= 10;
        }
        x = power < 0 ? x * factor : x / factor;
    }
    return x;
}

/* The power of 10 of the first digit. */
static int exponent_of(double x) {
    int power = 0;
    while (scaled_down(x, power) >= 10) {
        power++;
    }
    while (x > 0 && scaled_down(x, power) < 1) {
        power--;
    }
    return power;
}

static decimal rounded_at(double x, int last) {
    const int last_exact = exponent_of(x) - EXACT_DIGITS + 1;
    if (last < last_exact) last = last_exact;
    return (decimal){.digits = (uint64_t)rint(scaled_down(x, last)), .last = last};
}

static int first_power(decimal d) {
    int power = d.last;
    for (uint64_t rest = d.digits; rest >= 10; rest /= 10) {
        power++;
    }
    return d.digits ? power : 0;
}

static int digit_at(decimal d, int power) {
    for (; d.last < power; d.last++) {
        d.digits /= 10;
    }
    return power < d.last ? 0 : (int)(d.digits % 10);
}

/* `style` is e, f or g, and x is finite and not negative. */
static void put_real(output *out, double x, char style, int precision) {
    int places = style == 'g' && precision > 0 ? precision - 1 : precision;
    const decimal d = rounded_at(x, style == 'f' ? -places : exponent_of(x) - places);
    const int first = first_power(d);
    const bool is_scientific = style == 'e' || (style == 'g' && (first < -4 || first > places));
    const int units = is_scientific ? first : 0;
    if (style == 'g' && !is_scientific) places -= first;
    while (style == 'g' && places > 0 && digit_at(d, units - places) == 0) {
        places--;
    }
    for (int power = first > units ? first : units; power >= units - places; power--) {
        if (power == units - 1) put(out, '.');
        put(out, (char)('0' + digit_at(d, power)));
    }
    if (!is_scientific) return;
    put(out, 'e');
    put(out, first < 0 ? '-' : '+');
    put_integer(out, (uint64_t)(first < 0 ? -first : first), 10, 2, false);
}

/* ---- One conversion */

typedef struct {
    bool pads_right, pads_with_zeros, shows_base;
    const char *prefix; /* a sign, or 0x */
    int width, precision;
    size_t integer_size;
    char letter;
    const char *text; /* the value is one of these three */
    uint64_t integer;
    double real;
} conversion;

static int read_number(const char **format, va_list *values) {
    if (**format == '*') {
        ++*format;
        return va_arg(*values, int);
    }
    int number = 0;
    for (; **format >= '0' && **format <= '9'; ++*format) {
        number = 10 * number + (**format - '0');
    }
    return number;
}

/* `format` starts after the percent sign, and is left at the letter. */
static conversion read_conversion(const char **format, va_list *values) {
    conversion c = {.prefix = "", .precision = NO_PRECISION, .integer_size = sizeof(int)};
    for (; **format && strchr("-0#+ ", **format); ++*format) {
        c.pads_right |= **format == '-';
        c.pads_with_zeros |= **format == '0';
        c.shows_base |= **format == '#';
        if (**format == '+') c.prefix = "+";
        if (**format == ' ' && !*c.prefix) c.prefix = " ";
    }
    c.width = read_number(format, values);
    c.pads_right |= c.width < 0;
    if (c.width < 0) c.width = -c.width;
    if (**format == '.') {
        ++*format;
        c.precision = read_number(format, values);
    }
    for (; **format && strchr("hljzt", **format); ++*format) {
        if (**format == 'l') c.integer_size = (*format)[-1] == 'l' ? sizeof(long long) : sizeof(long);
        if (**format == 'j') c.integer_size = sizeof(intmax_t);
        if (**format == 'z' || **format == 't') c.integer_size = sizeof(size_t);
    }
    c.letter = **format;
    return c;
}

static void read_value(conversion *c, va_list *values) {
    const bool is_wide = c->integer_size > sizeof(int);
    if (strchr("di", c->letter)) {
        const int64_t number = is_wide ? va_arg(*values, int64_t) : va_arg(*values, int);
        c->integer = number < 0 ? -(uint64_t)number : (uint64_t)number;
        if (number < 0) c->prefix = "-";
    } else if (strchr("uoxXc", c->letter)) {
        c->integer = is_wide ? va_arg(*values, uint64_t) : va_arg(*values, unsigned);
        c->prefix = c->shows_base && c->letter == 'x' && c->integer ? "0x" : "";
    } else if (strchr("efg", c->letter)) {
        const double x = va_arg(*values, double);
        c->real = fabs(x);
        if (signbit(x)) c->prefix = "-";
        if (!isfinite(x)) c->text = isnan(x) ? "nan" : "inf";
        if (!isfinite(x)) c->precision = NO_PRECISION;
    } else if (c->letter == 'p') {
        c->integer = (uintptr_t)va_arg(*values, void *);
        c->prefix = "0x";
    } else {
        c->text = c->letter == 's' ? va_arg(*values, const char *) : "%";
        if (!c->text) c->text = "(null)";
    }
}

static void put_text(output *out, const char *text, int most) {
    for (int i = 0; (most < 0 || i < most) && text[i]; i++) {
        put(out, text[i]);
    }
}

static void put_value(output *out, const conversion *c) {
    if (c->text) {
        put_text(out, c->text, c->precision);
    } else if (c->letter == 'c') {
        put(out, (char)c->integer);
    } else if (strchr("efg", c->letter)) {
        put_real(out, c->real, c->letter, c->precision < 0 ? USUAL_PRECISION : c->precision);
    } else {
        const unsigned base = strchr("xXp", c->letter) ? 16 : 10;
        put_integer(out, c->integer, c->letter == 'o' ? 8 : base, c->precision < 0 ? 1 : c->precision,
                    c->letter == 'X');
    }
}

static void put_padded(output *out, const conversion *c) {
    output measured = {0};
    put_value(&measured, c);
    const int padding = c->width - (int)(strlen(c->prefix) + measured.length);
    const bool with_zeros = c->pads_with_zeros && !c->pads_right && !c->text;
    if (!c->pads_right && !with_zeros) repeat(out, ' ', padding);
    put_text(out, c->prefix, NO_PRECISION);
    if (with_zeros) repeat(out, '0', padding);
    put_value(out, c);
    if (c->pads_right) repeat(out, ' ', padding);
}

/* It stops at a conversion that it does not know, as it could not find the values after that. */
static int put_formatted(output *out, const char *format, va_list given) {
    va_list values;
    va_copy(values, given);
    for (; *format; format++) {
        if (*format != '%') {
            put(out, *format);
            continue;
        }
        format++;
        conversion c = read_conversion(&format, &values);
        if (!c.letter || !strchr("diuoxXcefgps%", c.letter)) break;
        read_value(&c, &values);
        put_padded(out, &c);
    }
    va_end(values);
    return (int)out->length;
}

int gt__vsnprintf(char *text, size_t size, const char *format, va_list values) {
    output out = {.text = text, .size = size};
    const int length = put_formatted(&out, format, values);
    if (size > 0) text[out.length < size ? out.length : size - 1] = '\0';
    return length;
}

int gt__snprintf(char *text, size_t size, const char *format, ...) {
    va_list values;
    va_start(values, format);
    const int length = gt__vsnprintf(text, size, format, values);
    va_end(values);
    return length;
}

int gt__fprintf(FILE *stream, const char *format, ...) {
    va_list values;
    va_start(values, format);
    const int length = put_formatted(&(output){.write = fputc, .stream = stream}, format, values);
    va_end(values);
    return length;
}
