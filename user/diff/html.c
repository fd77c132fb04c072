/* The page of a comparison: the gate's outcome, the tables and a differential flame graph. */
#include "diff/gate.h"
#include "diff/stacks.h"
#include "diff/tables.h"
#include "output/html/document.h"
#include "output/html/flame_data.h"

#define WEIGHTS_COMPARED (FLAME_COLUMNS / 2)

static const char style_sheet[] = {
#include "diff/comparison.css.inc"
};

static const char script[] = {
#include "diff/comparison.js.inc"
};

static void write_line(struct json *json, const struct diff_line *line)
{
    json_object(json, NULL);
    json_array(json, "texts");
    for (size_t column = 0; column < GRID_COLUMNS; column++)
        json_text(json, NULL, line->cells[column].text);
    json_array_end(json);
    json_array(json, "numbers");
    for (size_t column = 0; column < GRID_COLUMNS; column++)
        json_number(json, NULL, line->cells[column].number);
    json_array_end(json);
    json_text(json, "verdict", verdict_name(line->verdict));
    json_text(json, "note", line->note);
    json_text(json, "reason", line->reason);
    json_object_end(json);
}

static void write_tables(struct json *json, const GArray *tables)
{
    json_array(json, "tables");
    for (guint i = 0; i < tables->len; i++) {
        const struct diff_table *table = &g_array_index(tables, struct diff_table, i);

        json_object(json, NULL);
        json_texts(json, "headings", (char *const *)table->headings, GRID_COLUMNS);
        json_array(json, "lines");
        for (guint line = 0; line < table->lines->len; line++)
            write_line(json, &g_array_index(table->lines, struct diff_line, line));
        json_array_end(json);
        json_object_end(json);
    }
    json_array_end(json);
}

static void write_gate(struct json *json, const struct comparison *comparison)
{
    json_number(json, "fail_above_percent", comparison->request.fail_above_percent);
    json_text(json, "refusal", comparison->refusal);
    json_texts(json, "unchecked", (char **)comparison->unchecked->pdata,
               comparison->unchecked->len);
    json_array(json, "regressions");
    for (guint i = 0; i < comparison->rows->len; i++) {
        const struct compared_row *row = &g_array_index(comparison->rows, struct compared_row, i);

        for (int metric = 0; metric < METRIC_COUNT; metric++) {
            g_autofree char *text = row->changes[metric].fails ? gate_describe(row, metric) : NULL;

            if (text)
                json_text(json, NULL, text);
        }
    }
    json_array_end(json);
}

static void write_flame(struct json *json, const struct comparison *comparison,
                        const struct diff_style *style)
{
    const enum weight wanted[] = {diff_weight(comparison, style), WEIGHT_TIME, WEIGHT_CPU,
                                  WEIGHT_WAIT};
    enum weight compared[WEIGHTS_COMPARED] = {wanted[0]};
    g_autoptr(FlameTree) tree = flame_tree_new_with_plumbing();
    bool is_scaled = false;
    int count = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(wanted) && count < WEIGHTS_COMPARED; i++) {
        g_autofree char *gap = diff_why_empty(comparison, wanted[i]);

        if (i == 0)
            json_text(json, "flame_gap", gap);
        if (gap ||
            (i && (wanted[i] == wanted[0] || (wanted[i] == WEIGHT_TIME && !comparison->common))))
            continue;
        is_scaled |= diff_add_stacks(tree, count, comparison, wanted[i], style->normalize);
        compared[count++] = wanted[i];
    }
    g_autofree char *note = diff_stacks_note(comparison, is_scaled);

    json_text(json, "flame_note", note);
    flame_data_of_sides(json, "flame", tree, compared, count,
                        comparison_report(comparison, SIDE_NEW, 0)->options.interpreter_frames);
}

void diff_write_html(FILE *out, const struct comparison *comparison, const struct diff_style *style)
{
    struct page page = {.texts = g_string_chunk_new(4096)};
    g_autoptr(GArray) tables = diff_tables(&page, comparison, NULL);
    struct json *json = document_begin(out, style_sheet);

    json_text(json, "title", page_keep(&page, diff_title(comparison)));
    json_text(json, "old", diff_side_line(&page, comparison, SIDE_OLD));
    json_text(json, "new", diff_side_line(&page, comparison, SIDE_NEW));
    json_text(json, "legend", diff_legend(&page, comparison));
    json_number(json, "duration_ns",
                comparison_duration_ns(comparison, SIDE_OLD) +
                    comparison_duration_ns(comparison, SIDE_NEW));
    json_texts(json, "warnings", (char **)comparison->warnings->pdata, comparison->warnings->len);
    json_bool(json, "is_strict", style->is_strict);
    write_gate(json, comparison);
    write_tables(json, tables);
    write_flame(json, comparison, style);
    document_end(out, json, (const char *const[]){script, NULL});
    g_string_chunk_free(page.texts);
}
