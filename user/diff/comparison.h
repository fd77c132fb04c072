/*
 * `diff` replays the recordings of an old side and a new one (run.h), and matches what they hold
 * (items.h). Timings drift from run to run, so it judges which changes are more than noise
 * (change.h), and only those can fail the gate of --fail-above (gate.h). This file has the
 * comparison, which the writers then print.
 */
#pragma once

#include "diff/change.h"
#include "output/format.h"

struct compared_row {
    const struct item *item; /* of the new side, or else of the old one */
    bool is_on_side[2];
    enum timing timing; /* the device's only if every run that has the row measured it */
    struct change changes[METRIC_COUNT]; /* those of other subjects are not measured */
    double change_ns;                    /* of its total: above 0 if time was lost */
    enum verdict verdict;
    bool is_partial;
    bool is_mostly_probes; /* the time that is compared, in any run */
    bool fails;
};

struct diff_request {
    double fail_above_percent; /* NAN: there is no gate */
    unsigned fail_on;          /* METRIC_BIT; 0 for the usual ones */
    double tiny_ns;            /* NAN for the usual */
};

struct comparison {
    GPtrArray *runs[2]; /* by side: struct diff_run */
    struct diff_request request;
    struct thresholds thresholds;
    bool is_whole;       /* all runs are; see diff_run_is_whole */
    GArray *rows;        /* struct compared_row, by the time gained or lost */
    unsigned common;     /* operations that both sides have */
    GPtrArray *warnings; /* ends with NULL */
    GPtrArray *items;    /* those of each run */

    /* From gate_apply. */
    unsigned gated; /* METRIC_BIT */
    unsigned failures;
    GPtrArray *unchecked; /* sentences on what the gate could not vouch for */
    char *refusal;        /* why it could not do its job at all; or NULL */
};

/* Each side has at least one run. They must outlive it. */
struct comparison *comparison_new(GPtrArray *const runs[2], struct diff_request request);
void comparison_free(struct comparison *comparison);
typedef struct comparison Comparison;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Comparison, comparison_free)

struct report *comparison_report(const struct comparison *comparison, int side, guint run);
/* The median of the side's runs. */
double comparison_duration_ns(const struct comparison *comparison, int side);
/* On either side, so that the noise between runs is measured. */
bool comparison_has_several_runs(const struct comparison *comparison);

/* NULL for VERDICT_NONE. */
const char *verdict_name(enum verdict verdict);
/* The verdict's name, or "added" or "removed". */
const char *compared_row_status(const struct compared_row *row);

struct diff_style {
    bool is_strict; /* what the gate left unchecked counts against it */
    bool colour;
    enum weight weight;
    bool normalize; /* scale the old side's stacks to the new one's total */
};

/* Whoever owns `out` checks it for failed writes. */
typedef void diff_writer(FILE *out, const struct comparison *comparison,
                         const struct diff_style *style);

diff_writer diff_write_text, diff_write_json, diff_write_svg, diff_write_html;

/* The side's first file, and how many more it has. */
char *diff_side_title(const struct comparison *comparison, int side);
/* "OLD → NEW". */
char *diff_title(const struct comparison *comparison);
