/* Prints gt_gradcheck_kernel's figures on the zoo: `zoo [RUNS [FIRST]]`. Each false alarm and missed bug is listed. */
#include "zoo.h"

#include <stdlib.h>
#include <time.h>

static void describe(const char *what, int index, const zoo_run *r, const char *message) {
    printf("%s in run %d (%s, scale %.3g, offset %.3g, bug: %s)\n  %s\n", what, index, r->kernel->name, r->scale,
           r->offset, zoo_bug_names[r->bug], message);
}

static void time_large_layer_norm(zoo_bug bug) {
    zoo_run *r = zoo_new("layer norm", 64, 768, 1, 0, 0);
    r->bug = bug;
    r->bug_entry = 31415;
    const clock_t start = clock();
    const gt_gradcheck_report report = gt_gradcheck_kernel(&r->checked, NULL);
    printf("layer norm [64, 768], bug: %s: %.2f s\n  %s\n", zoo_bug_names[bug],
           (double)(clock() - start) / CLOCKS_PER_SEC, report.message);
    zoo_free(r);
}

int main(int argc, char **argv) {
    const int runs = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1000;
    const int first = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    int false_alarms = 0;
    int planted[BUG_KINDS] = {0};
    int caught[BUG_KINDS] = {0};
    int all_caught = 0;
    for (int index = first; index < first + runs; index++) {
        zoo_run *r = zoo_right(index);
        gt_gradcheck_report report = gt_gradcheck_kernel(&r->checked, NULL);
        if (!report.passed) describe("false alarm", index, r, report.message);
        false_alarms += !report.passed;
        zoo_free(r);

        r = zoo_wrong(index);
        report = gt_gradcheck_kernel(&r->checked, NULL);
        if (report.passed) describe("missed", index, r, report.message);
        planted[r->bug]++;
        caught[r->bug] += !report.passed;
        all_caught += !report.passed;
        zoo_free(r);
    }
    printf("false alarms: %d of %d\ncaught: %d of %d\n", false_alarms, runs, all_caught, runs);
    for (int bug = BUG_NONE + 1; bug < BUG_KINDS; bug++) {
        printf("  %s: %d of %d\n", zoo_bug_names[bug], caught[bug], planted[bug]);
    }
    if (argc > 1) return 0;
    time_large_layer_norm(BUG_NONE);
    time_large_layer_norm(BUG_ONE_ENTRY);
    time_large_layer_norm(BUG_LAST_ROW);
    time_large_layer_norm(BUG_MISSING_TERM);
    return 0;
}
