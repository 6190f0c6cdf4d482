/* Command-line options, as all the examples take them. */
#ifndef EXAMPLES_OPTIONS_H
#define EXAMPLES_OPTIONS_H

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Sets `text`, or `number` to something from `least` to `most`. A list of flags ends with an empty one. */
typedef struct {
    const char *name, *help;
    const char **text;
    int64_t *number;
    int64_t least, most;
} flag;

enum { MAX_FLAGS = 16 };

static inline void set_flag(const flag *f, const char *argument) {
    if (f->text) {
        *f->text = argument;
        return;
    }
    char *end;
    errno = 0;
    *f->number = strtoll(argument, &end, 10);
    if (!errno && end != argument && !*end && *f->number >= f->least && *f->number <= f->most) return;
    fprintf(stderr, "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'\n", f->name, f->least, f->most,
            argument);
    exit(2);
}

/* Exits after --help, and on a mistake. */
static inline void read_flags(int argc, char **argv, const char *purpose, const flag *flags) {
    struct option options[MAX_FLAGS + 2] = {{"help", no_argument, NULL, 'h'}};
    for (int i = 0; flags[i].name; i++)
        options[i + 1] = (struct option){flags[i].name, required_argument, NULL, i};
    int found;
    while ((found = getopt_long(argc, argv, "h", options, NULL)) >= 0 && found < MAX_FLAGS)
        set_flag(&flags[found], optarg);
    if (found < 0 && optind == argc) return;
    FILE *stream = found == 'h' ? stdout : stderr;
    if (found < 0) fprintf(stream, "unexpected argument '%s'\n", argv[optind]);
    fprintf(stream, "usage: %s [options]\n%s\n\n", argv[0], purpose);
    for (const flag *f = flags; f->name; f++)
        fprintf(stream, "  --%-12s%s\n", f->name, f->help);
    exit(found == 'h' ? 0 : 2);
}

#endif
