/* The page carries the JSON report and what its pictures need; its scripts do the rest. */
#include "output/format.h"

#include "model/frames.h"
#include "model/partial.h"
#include "model/stack_places.h"
#include "output/bars.h"
#include "output/caption.h"
#include "output/html/document.h"
#include "output/html/flame_data.h"
#include "output/timeline/timeline.h"
#include "output/wait_lines.h"

#include <math.h>

#define FEWEST_BARS 12
#define MOST_BARS 48

/* In the order that they run. */
static const char *const scripts[] = {
    (const char[]){
#include "output/html/charts.js.inc"
    },
    (const char[]){
#include "output/html/answer.js.inc"
    },
    (const char[]){
#include "output/html/roofline.js.inc"
    },
    (const char[]){
#include "output/html/operations.js.inc"
    },
    (const char[]){
#include "output/html/resources.js.inc"
    },
    (const char[]){
#include "output/html/threads.js.inc"
    },
    TIMELINE_SCRIPTS,
    (const char[]){
#include "output/html/page.js.inc"
    },
    NULL,
};

static void write_histogram(struct json *json, const char *key, const struct stats *stats)
{
    /* Many bars over few calls show only chance. */
    double wanted = 2 * sqrt((double)stats->histogram.count);
    g_autoptr(GArray) bars =
        histogram_bars(&stats->histogram, (unsigned)CLAMP(wanted, FEWEST_BARS, MOST_BARS));

    if (!bars->len)
        return;
    json_object(json, key);
    json_array(json, "counts");
    for (guint i = 0; i < bars->len; i++)
        json_count(json, NULL, g_array_index(bars, struct bar, i).count);
    json_array_end(json);
    json_array(json, "edges_ns");
    json_number(json, NULL, g_array_index(bars, struct bar, 0).from_ns);
    for (guint i = 0; i < bars->len; i++)
        json_number(json, NULL, g_array_index(bars, struct bar, i).to_ns);
    json_array_end(json);
    json_object_end(json);
}

static void write_row_extras(struct json *json, const GPtrArray *rows)
{
    json_array(json, "row_extras");
    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = rows->pdata[i];
        g_autofree char *caveats = row_caveats(row);

        json_object(json, NULL);
        json_text(json, "caveats", caveats);
        json_bool(json, "is_asynchronous", row->is_asynchronous);
        write_histogram(json, "host_histogram", &row->host);
        write_histogram(json, "device_histogram", &row->device);
        json_object_end(json);
    }
    json_array_end(json);
}

static void write_wait_extras(struct json *json, const struct report *report)
{
    json_array(json, "wait_extras");
    for (guint i = 0; i < report->waits->len; i++) {
        const struct wait *wait = &g_array_index(report->waits, struct wait, i);
        g_autofree char *place = stack_in_a_line(report->catalog, wait->stack, WAIT_LINE_FRAMES);
        bool names_process = wait->process && report->processes->len > 1;

        json_object(json, NULL);
        json_text(json, "place", place);
        json_text(json, "program",
                  names_process ? catalog_process(report->catalog, wait->process)->name : NULL);
        json_object_end(json);
    }
    json_array_end(json);
}

static void write_place(struct json *json, const struct report *report, uint32_t stack,
                        uint32_t parent)
{
    g_autoptr(GString) place = g_string_new(NULL);

    stack_append_briefly(place, report->catalog, stack, parent);
    json_text(json, NULL, place->len ? place->str : NULL);
}

static void write_call_places(struct json *json, const char *key, const struct report *report,
                              const GArray *calls)
{
    json_array(json, key);
    for (guint i = 0; i < calls->len; i++) {
        const struct single_call *call = &g_array_index(calls, struct single_call, i);

        write_place(json, report, call->stack, call->parent);
    }
    json_array_end(json);
}

/* The few frames of each stack that the text report would name. */
static void write_places(struct json *json, const struct report *report)
{
    write_call_places(json, "slowest_places", report, report->slowest_calls);
    write_call_places(json, "recent_places", report, report->recent_calls);
    json_array(json, "cause_places");
    for (guint i = 0; i < report->devices->len; i++) {
        const GArray *causes = g_array_index(report->devices, struct device_use, i).idle;

        json_array(json, NULL);
        for (guint at = 0; causes && at < causes->len; at++) {
            const struct idle_cause *cause = &g_array_index(causes, struct idle_cause, at);

            write_place(json, report, cause->stack, cause->parent);
        }
        json_array_end(json);
    }
    json_array_end(json);
}

static void write_finding_titles(struct json *json, const GArray *findings)
{
    json_array(json, "finding_titles");
    for (guint i = 0; i < findings->len; i++)
        json_text(json, NULL, g_array_index(findings, struct finding, i).title);
    json_array_end(json);
}

/* For the figures that rest on several rows. */
static void write_partial_groups(struct json *json, const struct report *report)
{
    static const char *const keys[] = {[ROWS_ALL] = "all",
                                       [ROWS_COMMANDS] = "commands",
                                       [ROWS_TRANSFERS] = "transfers",
                                       [ROWS_MARKERS] = "markers"};

    json_object(json, "partial");
    for (enum row_group group = 0; group < G_N_ELEMENTS(keys); group++) {
        g_autofree char *words = partial_group_words(report, group);

        json_text(json, keys[group], words);
    }
    json_text(json, "self", SELF_HOLDS_PARTIAL);
    json_text(json, "heap", HEAP_HOLDS_PARTIAL);
    json_object_end(json);
}

static void write_history(struct json *json, const struct report *report)
{
    json_count(json, "interval_ns", report->interval_ns);
    json_array(json, "intervals");
    for (guint i = 0; i < report->intervals->len; i++) {
        const struct interval *interval = &g_array_index(report->intervals, struct interval, i);

        json_object(json, NULL);
        for (enum direction direction = DIRECTION_H2D; direction < DIRECTION_COUNT; direction++)
            json_number(json, direction_name(direction), interval->bytes[direction]);
        json_number(json, "total", interval->bytes[DIRECTION_NONE]);
        json_count(json, "device", interval->peak_bytes[MEMORY_DEVICE]);
        json_count(json, "heap", interval->peak_bytes[MEMORY_HEAP]);
        json_object_end(json);
    }
    json_array_end(json);
}

bool write_html(FILE *out, const struct report *report, const struct write_options *options,
                GError **error G_GNUC_UNUSED)
{
    struct json *json = document_begin(out, timeline_style);
    g_autofree char *title = caption_title(report);
    g_auto(GStrv) notes = caption_notes_for(report, options->weight);

    json_text(json, "title", title);
    json_texts(json, "notes", notes, g_strv_length(notes));
    json_count(json, "slow_ns", report->options.slow_ns);
    report_json(json, "report", report, true);
    write_row_extras(json, report->rows);
    write_wait_extras(json, report);
    write_places(json, report);
    write_finding_titles(json, report->findings);
    write_partial_groups(json, report);
    write_history(json, report);
    flame_data_of_report(json, "flame", report, options->weight);
    timeline_json(json, "timeline", options->timeline, report);
    document_end(out, json, scripts);
    return true;
}
