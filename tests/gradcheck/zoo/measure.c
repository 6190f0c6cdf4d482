/* Prints gt_gradcheck_kernel's figures on the zoo: `zoo [RUNS [FIRST]]`. Each bad verdict is listed. */
#include "zoo.h"

#include <stdlib.h>
#include <time.h>

/* The checker was tuned on the runs before this one. */
enum { FIRST_FRESH_RUN = 1000000 };

typedef struct {
    int runs, false_alarms, caught;
} tally;

static void describe(const char *what, int index, const zoo_run *r, const char *message) {
    printf("%s in run %d (%s, %s, scale %.3g, offset %.3g, bug: %s)\n  %s\n", what, index, r->kernel->name,
           zoo_form_names[r->form], r->scale, r->offset, zoo_bug_names[r->bug], message);
}

/* In forwards, where a backward counts as two. */
static double cost_of(const zoo_run *r) { return (double)(r->forwards + 2 * r->backwards); }

static void time_large_layer_norm(zoo_bug bug) {
    zoo_run *r = zoo_new("layer norm", FORM_PLAIN, 64, 768, 1, 0, 0);
    r->bug = bug;
    r->bug_entry = 31415;
    const clock_t start = clock();
    const gt_gradcheck_report report = gt_gradcheck_kernel(&r->checked, NULL);
    printf("layer norm [64, 768], bug: %s: %.2f s, %.0f forwards, %.0f backwards\n  %s\n", zoo_bug_names[bug],
           (double)(clock() - start) / CLOCKS_PER_SEC, (double)r->forwards, (double)r->backwards, report.message);
    zoo_free(r);
}

static void count(tally *t, bool right_passed, bool wrong_passed) {
    t->runs++;
    t->false_alarms += !right_passed;
    t->caught += !wrong_passed;
}

static void print_tally(const char *name, tally t) {
    printf("%s: %d runs, %d false alarms, %d caught\n", name, t.runs, t.false_alarms, t.caught);
}

int main(int argc, char **argv) {
    const int runs = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1000;
    const int first = argc > 2 ? (int)strtol(argv[2], NULL, 10) : FIRST_FRESH_RUN;
    tally all = {0};
    tally by_form[FORM_KINDS] = {0};
    tally by_bug[BUG_KINDS] = {0};
    double worst_ratio = 0;
    int costly_failures = 0;
    for (int index = first; index < first + runs; index++) {
        zoo_run *right = zoo_right(index);
        gt_gradcheck_report report = gt_gradcheck_kernel(&right->checked, &right->options);
        const bool right_passed = report.passed;
        if (!right_passed) describe("false alarm", index, right, report.message);

        zoo_run *wrong = zoo_wrong(index);
        report = gt_gradcheck_kernel(&wrong->checked, &wrong->options);
        if (report.passed) describe("missed", index, wrong, report.message);
        count(&all, right_passed, report.passed);
        count(&by_form[right->form], right_passed, report.passed);
        count(&by_bug[wrong->bug], right_passed, report.passed);
        const double ratio = report.passed ? 0 : cost_of(wrong) / cost_of(right);
        costly_failures += ratio > 2;
        if (ratio > 2) describe("dear failure", index, wrong, report.message);
        if (ratio > worst_ratio) worst_ratio = ratio;
        zoo_free(right);
        zoo_free(wrong);
    }
    print_tally("all", all);
    for (int form = 0; form < FORM_KINDS; form++) {
        print_tally(zoo_form_names[form], by_form[form]);
    }
    for (int bug = BUG_NONE + 1; bug < BUG_KINDS; bug++) {
        printf("%s: %d of %d caught\n", zoo_bug_names[bug], by_bug[bug].caught, by_bug[bug].runs);
    }
    printf("%d failures cost more than two passes; the dearest cost %.2f\n", costly_failures, worst_ratio);
    if (argc > 1) return 0;
    time_large_layer_norm(BUG_NONE);
    time_large_layer_norm(BUG_ONE_ENTRY);
    time_large_layer_norm(BUG_LAST_ROW);
    time_large_layer_norm(BUG_MISSING_TERM);
    return 0;
}
