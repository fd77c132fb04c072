#include "output/text/table.h"

#include "model/flames.h"
#include "model/frames.h"
#include "model/plumbing.h"

#include <string.h>

#define FRAME_WIDTH 72U

struct text_table text_table_new(struct page *page, const struct report *report, const char *title,
                                 enum table of, const char *layout)
{
    struct text_table table = {page, report, .most = G_MAXUINT};
    struct grid_line headings = {.cells = {title}};
    char *rest = g_string_chunk_insert(page->texts, layout);

    for (size_t cell = 1; rest && cell < GRID_COLUMNS; cell++) {
        char *heading = strsep(&rest, ",");
        const char *key = strsep(&heading, "=");
        const struct column *column = *key ? column_find(of, key) : NULL;

        table.columns[cell] = column;
        headings.cells[cell] = heading || !column ? heading : column->brief ?: column->title;
    }
    table.grid = grid_new(&headings);
    return table;
}

static struct grid_line *last_line(struct text_table *table)
{
    return table->lines > table->most
               ? &table->unshown
               : &g_array_index(table->grid, struct grid_line, table->grid->len - 1);
}

struct grid_line *text_table_add(struct text_table *table, const char *name, const void *item)
{
    struct grid_line line = {.cells = {name}};

    if (++table->lines > table->most)
        return last_line(table);
    for (size_t cell = 1; cell < GRID_COLUMNS; cell++) {
        const struct column *column = table->columns[cell];

        if (column)
            line.cells[cell] =
                as_value(table->page, column->unit, column->get(table->report, item));
    }
    grid_add(table->grid, &line);
    return last_line(table);
}

void text_table_warn(struct text_table *table, const char *note)
{
    struct grid_line *line = last_line(table);

    if (!note || table->lines > table->most)
        return;
    line->note_style = line->note ? line->note_style : STYLE_WARNING;
    line->note = line->note ? page_format(table->page, "%s\n%s", note, line->note) : note;
}

void text_table_cover(struct text_table *table, double covered_share)
{
    text_table_warn(table, page_keep(table->page, partial_words(covered_share)));
}

const char **text_table_cell(struct text_table *table, const char *key)
{
    for (size_t cell = 1; cell < GRID_COLUMNS; cell++)
        if (table->columns[cell] && g_str_equal(table->columns[cell]->key, key))
            return &last_line(table)->cells[cell];
    g_error("the table has no column %s", key);
}

bool text_table_print(struct text_table *table)
{
    page_grid(table->page, table->grid);
    print_lines_left_out(table->page, table->lines, table->most);
    return table->lines;
}

const char *as_value(struct page *page, enum column_unit unit, struct column_value value)
{
    static const char *(*const show[UNIT_GROUP])(struct page *, double) = {
        [UNIT_TIME] = as_time, [UNIT_BYTES] = as_bytes, [UNIT_SHARE] = as_percent};

    if (value.type == NOT_MEASURED || value.type == IS_TEXT)
        return value.text ?: "";
    if (value.type == IS_FLAG)
        return value.whole ? "yes" : "no";
    if (unit == UNIT_ID)
        return page_format(page, "%.0f", value.number);
    if (unit == UNIT_COUNT && value.type == IS_WHOLE)
        return as_count(page, value.whole);
    return (show[unit] ?: as_number)(page, value.number);
}

void print_partial(struct page *page, const struct report *report, enum row_group group)
{
    const char *words = page_keep(page, partial_group_words(report, group));

    if (words)
        page_paragraph(page, STYLE_WARNING, "", page_format(page, "These figures are %s.", words));
}

guint lines_shown(const struct report *report, guint lines, guint usual)
{
    return report->options.detailed ? lines : MIN(lines, usual);
}

void print_lines_left_out(struct page *page, guint lines, guint shown)
{
    if (lines > shown)
        page_paragraph(page, STYLE_FAINT, "",
                       page_format(page, "… and %s more; --detailed shows all",
                                   as_count(page, lines - shown)));
}

const char *as_qualified(struct page *page, const char *name, const char *caveat)
{
    return caveat ? page_format(page, "%s (%s)", name, caveat) : name;
}

const char *as_in_thread(struct page *page, const char *name, const char *thread, uint32_t tid)
{
    return tid ? page_format(page, "%s [%s %u]", name, thread ?: "thread", tid) : name;
}

const char *as_stack(struct page *page, const struct report *report, uint32_t stack,
                     uint32_t parent, guint usual)
{
    g_autoptr(GArray) frames =
        report->options.detailed || report->options.interpreter_frames
            ? without_plumbing(report, caller_frames(report->catalog, stack, parent))
            : telling_frames(report->catalog, stack, parent);
    g_autoptr(GString) list = g_string_new(NULL);
    g_autoptr(GString) label = g_string_new(NULL);
    guint shown = lines_shown(report, frames->len, usual);

    for (guint i = 0; i < shown; i++) {
        frame_append_label(g_string_truncate(label, 0),
                           &g_array_index(frames, struct frame, frames->len - 1 - i));
        list_text(list, " < ", page_keep(page, cells_fit(label->str, FRAME_WIDTH)));
    }
    return shown ? page_format(page, "%s%s", list->str, shown < frames->len ? " < …" : "") : NULL;
}
