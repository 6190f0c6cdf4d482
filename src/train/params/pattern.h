/* The patterns of <gradtape/params.h>. These are inline, as gradtape-io needs them too. */
#ifndef GT_TRAIN_PARAMS_PATTERN_H
#define GT_TRAIN_PARAMS_PATTERN_H

#include <stdbool.h>
#include <string.h>

/* One alternative, which is the `length` bytes at `pattern`. After a mismatch only the last star has to take more
 * text, so the time is at most the product of the two lengths. */
static inline bool alternative_matches(const char *pattern, size_t length, const char *name) {
    const char *end = pattern + length;
    const bool ends_with_dot = length > 0 && end[-1] == '.';
    const char *after_star = NULL;
    const char *star_took_until = NULL;
    while (pattern < end || !(ends_with_dot || *name == '\0' || *name == '.')) {
        if (pattern < end && *pattern == '*') {
            pattern++;
            after_star = pattern;
            star_took_until = name;
        } else if (pattern < end && *pattern == *name) {
            pattern++;
            name++;
        } else if (after_star && *star_took_until != '\0') {
            star_took_until++;
            pattern = after_star;
            name = star_took_until;
        } else {
            return false;
        }
    }
    return true;
}

static inline bool pattern_matches(const char *pattern, const char *name) {
    if (!pattern) return true;
    for (;;) {
        const size_t length = strcspn(pattern, "|");
        if (alternative_matches(pattern, length, name)) return true;
        if (pattern[length] == '\0') return false;
        pattern += length + 1;
    }
}

#endif
