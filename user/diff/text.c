#include "diff/tables.h"

#include <string.h>

static enum text_style style_of(enum verdict verdict)
{
    if (verdict == VERDICT_SLOWER)
        return STYLE_ALERT;
    return verdict == VERDICT_FASTER ? STYLE_STRONG : STYLE_PLAIN;
}

static void print_table(struct page *page, const struct diff_table *table)
{
    struct grid_line headings = {0};

    memcpy(headings.cells, table->headings, sizeof(headings.cells));
    GArray *grid = grid_new(&headings);

    for (guint i = 0; i < table->lines->len; i++) {
        const struct diff_line *line = &g_array_index(table->lines, struct diff_line, i);
        struct grid_line printed = {
            .style = style_of(line->verdict), .note = line->note, .note_style = STYLE_FAINT};

        for (size_t column = 0; column < GRID_COLUMNS; column++)
            printed.cells[column] = line->cells[column].text;
        grid_add(grid, &printed);
    }
    page_grid(page, grid);
}

static void print_legend(struct page *page, const struct comparison *comparison, unsigned left_out)
{
    fputc('\n', page->out);
    page_paragraph(page, STYLE_FAINT, "", diff_legend(page, comparison));
    if (left_out)
        page_paragraph(page, STYLE_FAINT, "",
                       page_format(page,
                                   "Left out: %s %s with a tiny change or none; --min-change 0 "
                                   "shows all.",
                                   as_count(page, left_out), left_out == 1 ? "row" : "rows"));
}

void diff_write_text(FILE *out, const struct comparison *comparison, const struct diff_style *style)
{
    struct page page = {out, style->colour, g_string_chunk_new(4096)};
    unsigned left_out = 0;
    g_autoptr(GArray) tables = diff_tables(&page, comparison, &left_out);

    page_paragraph(&page, STYLE_STRONG, "Old: ", diff_side_line(&page, comparison, SIDE_OLD));
    page_paragraph(&page, STYLE_STRONG, "New: ", diff_side_line(&page, comparison, SIDE_NEW));
    for (guint i = 0; i < tables->len; i++)
        print_table(&page, &g_array_index(tables, struct diff_table, i));
    print_legend(&page, comparison, left_out);
    if (comparison->warnings->len)
        page_heading(&page, "Warnings");
    for (guint i = 0; i < comparison->warnings->len; i++)
        page_paragraph(&page, STYLE_WARNING, "  - ", comparison->warnings->pdata[i]);
    g_string_chunk_free(page.texts);
}
