/* The formatting that a build for newlib uses, against this C library's. */
#include "../../src/base/printf.c" /* NOLINT(bugprone-suspicious-include): no desktop library has it */
#include "support.h"

#include <inttypes.h>
#include <string.h>

#define expect_same(...)                                                                                               \
    do {                                                                                                               \
        char ours[400], theirs[400];                                                                                   \
        ck_assert_int_eq(gt__snprintf(ours, sizeof ours, __VA_ARGS__), snprintf(theirs, sizeof theirs, __VA_ARGS__));  \
        ck_assert_str_eq(ours, theirs);                                                                                \
    } while (false)

TEST(integers_and_text_are_as_in_c) {
    expect_same("%" PRId64 " %s %" PRIu64 " %zu %d%%", INT64_MIN, "and", UINT64_MAX, SIZE_MAX, -7);
    expect_same("[%9" PRId64 "|%-4d|%+03d|%+0*d|%02d|%.3d|% d]", (int64_t)-12, 5, 4, 4, -6, 0, 7, 1);
    expect_same("%#x %x %X %o %c %ld %u", 255U, 0U, 171U, 8U, 'q', -3L, 4000000000U);
    expect_same("[%*s|%-*s|%*s|%.*s|%.3s|%-3s]", 4, "a", 4, "b", -3, "c", 0, "d", "efgh", "");
}

TEST(floats_are_as_in_c) {
    const double numbers[] = {0,          -0.,      1,        0.5,       -2.5e-7,    1e10,   0.0001,
                              0.00001234, 999999.7, 100000,   99.99996,  123456.789, 1e-310, 1.7e308,
                              3.4e38,     1 / 3.,   INFINITY, -INFINITY, NAN};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        const double x = numbers[i];
        expect_same("%g %.3g %.8g %.10g %12g", x, x, x, x, x);
        expect_same("%e %.0e %.8e", x, x, x);
        if (!(fabs(x) > 1e6)) expect_same("%f %.0f %.8f %08.2f", x, x, x, x);
    }
}

TEST(text_is_cut_to_the_room_and_counted_whole) {
    char text[8] = "xxxxxxx";
    ck_assert_int_eq(gt__snprintf(text, 4, "%d", 123456), 6);
    ck_assert(strcmp(text, "123") == 0 && text[4] == 'x');
    ck_assert_int_eq(gt__snprintf(NULL, 0, "%s", "four"), 4);
}
