/* The patterns of <gradtape/params.h>. These are inline, as gradtape-io needs them too. */
#ifndef GT_TRAIN_PARAMS_PATTERN_H
#define GT_TRAIN_PARAMS_PATTERN_H

#include <stdbool.h>
#include <string.h>

/* The text between two bars. */
typedef struct {
    const char *text;
    size_t length;
    size_t fixed; /* the length before its first star: all names that match start with that text */
} alternative;

/* Takes the first alternative off *rest, which becomes NULL after the last. */
static inline alternative next_alternative(const char **rest) {
    const alternative a = {.text = *rest, .length = strcspn(*rest, "|"), .fixed = strcspn(*rest, "|*")};
    *rest = a.text[a.length] == '|' ? a.text + a.length + 1 : NULL;
    return a;
}

/* After a mismatch only the last star has to take more text, so the time is at most the product of the two lengths. */
static inline bool alternative_matches(alternative a, const char *name) {
    const char *pattern = a.text;
    const char *end = pattern + a.length;
    const bool ends_with_dot = a.length > 0 && end[-1] == '.';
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
    while (pattern) {
        if (alternative_matches(next_alternative(&pattern), name)) return true;
    }
    return false;
}

#endif
