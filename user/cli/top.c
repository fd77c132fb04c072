/* `top`: a run of `record` with a live table. This file has the keys; top/ has the drawing. */
#include "cli/commands.h"

#include "cli/viewer.h"
#include "top/threads.h"
#include "top/views.h"

#define REFRESH_NS NS_PER_S
/* The display may take one part in this many of the tracing thread's time. */
#define TIME_SHARE 20
#define KEYS_PER_TICK 256
#define FAR_ROWS 1000000

enum view {
    VIEW_TABLE,
    VIEW_FILTER,
    VIEW_DETAIL,
    VIEW_WARNINGS,
    VIEW_THREADS,
};

struct top {
    struct screen *screen;
    struct outputs *outputs;
    struct top_table table;
    enum view view;
    int scrolled; /* callers, warnings or threads */
    uint64_t next_refresh_ns;
    bool was_paused;
    bool needs_drawing;
};

static int rows_moved_by(const struct top *top, int key)
{
    int page = MAX(view_end(top->screen) - VIEW_TOP - 1, 1);
    const int moves[][2] = {
        {PRESS_UP, -1},  {'k', -1}, {PRESS_PAGE_UP, -page},  {PRESS_HOME, -FAR_ROWS},
        {PRESS_DOWN, 1}, {'j', 1},  {PRESS_PAGE_DOWN, page}, {PRESS_END, FAR_ROWS},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(moves); i++)
        if (moves[i][0] == key)
            return moves[i][1];
    return 0;
}

static void open_view(struct top *top, enum view view)
{
    top->view = view;
    top->scrolled = 0;
    if (view == VIEW_DETAIL) {
        table_move_selection(&top->table, 0);
        top->next_refresh_ns = 0;
    }
}

static void press_in_filter(struct top *top, int key)
{
    GString *filter = top->table.filter;

    if (key > 0)
        g_string_append_unichar(filter, (gunichar)key);
    else if (key == PRESS_BACKSPACE && filter->len)
        g_string_truncate(filter, g_utf8_prev_char(filter->str + filter->len) - filter->str);
    else if (key == PRESS_ESCAPE)
        g_string_truncate(filter, 0);
    if (key == PRESS_ENTER || key == PRESS_ESCAPE)
        open_view(top, VIEW_TABLE);
    table_arrange(&top->table);
}

static void press_in_table(struct top *top, int key)
{
    struct top_table *table = &top->table;

    if (rows_moved_by(top, key))
        table_move_selection(table, rows_moved_by(top, key));
    else if (key == PRESS_RIGHT || key == '>' || key == 's')
        table->order = (table->order + 1) % TOP_COLUMNS;
    else if (key == PRESS_LEFT || key == '<')
        table->order = (table->order + TOP_COLUMNS - 1) % TOP_COLUMNS;
    else if (key == 'i')
        table->is_reversed = !table->is_reversed;
    else if (key == '/')
        open_view(top, VIEW_FILTER);
    else if (key == PRESS_ESCAPE)
        g_string_truncate(table->filter, 0);
    else if (key == PRESS_ENTER && table_selection(table))
        open_view(top, VIEW_DETAIL);
    table_arrange(table);
}

static enum viewer_action press(struct top *top, int key)
{
    if (top->view == VIEW_FILTER)
        press_in_filter(top, key);
    else if (key == 'q')
        return VIEWER_STOP;
    else if (key == 'p' || key == ' ')
        return VIEWER_TOGGLE_PAUSE;
    else if (key == 'r')
        return VIEWER_RESET;
    else if (key == 'w' && top->view != VIEW_WARNINGS)
        open_view(top, VIEW_WARNINGS);
    else if (key == 't' && top->view != VIEW_THREADS)
        open_view(top, VIEW_THREADS);
    else if (top->view == VIEW_TABLE)
        press_in_table(top, key);
    else if (key == PRESS_ESCAPE || key == PRESS_ENTER || key == 'w' || key == 't')
        open_view(top, VIEW_TABLE);
    else
        top->scrolled = CLAMP(top->scrolled + rows_moved_by(top, key), 0, FAR_ROWS);
    return VIEWER_CONTINUE;
}

static void draw_keys(const struct top *top)
{
    int y = screen_height(top->screen) - 1;
    const char *filter = top->table.filter->str;

    if (top->view == VIEW_FILTER)
        screen_print(top->screen, y, SCREEN_STRONG, "filter: %s▏  Enter keep  Esc clear", filter);
    else if (top->view != VIEW_TABLE)
        screen_print(top->screen, y, SCREEN_FAINT, "q quit  Esc back  ↑↓ scroll  p pause  r reset");
    else
        screen_print(top->screen, y, SCREEN_FAINT,
                     "q quit  Enter open  ←→ sort  i invert  / filter%s%s  p pause  r reset%s",
                     *filter ? ": " : "", filter,
                     top->table.report->threads->len ? "  t threads" : "");
}

static void draw(struct top *top, bool is_paused)
{
    const struct top_table *table = &top->table;
    const struct top_entry *selection = table_selection(table);

    if (!screen_begin_frame(top->screen))
        return;
    draw_summary(top->screen, table->report, is_paused);
    if (top->view == VIEW_WARNINGS)
        draw_warnings(top->screen, table->report, &top->scrolled);
    else if (top->view == VIEW_THREADS)
        draw_threads(top->screen, table, &top->scrolled);
    else if (top->view != VIEW_DETAIL)
        draw_table(top->screen, table);
    else if (selection && g_strcmp0(selection->key, table->selected_key) == 0)
        draw_detail(top->screen, table->report, selection, &top->scrolled);
    else
        screen_print(top->screen, VIEW_TOP, SCREEN_FAINT, "No calls since the reset.");
    draw_keys(top);
    screen_end_frame(top->screen);
    top->needs_drawing = false;
}

static void refresh(struct top *top)
{
    uint64_t began_ns = monotonic_ns();
    bool needs_stacks = top->view == VIEW_DETAIL || !outputs_progress(top->outputs).operations ||
                        !top->table.report || table_shows_stacks(top->table.report);

    table_update(&top->table,
                 outputs_report(top->outputs, needs_stacks ? REPORT_WHOLE : REPORT_TABLE));
    top->next_refresh_ns = began_ns + MAX(REFRESH_NS, (monotonic_ns() - began_ns) * TIME_SHARE);
    top->needs_drawing = true;
}

static enum viewer_action tick(void *self, bool is_paused)
{
    struct top *top = self;

    for (int count = 0; count < KEYS_PER_TICK; count++) {
        int key = screen_read_key(top->screen);

        if (key == PRESS_NONE)
            break;
        enum viewer_action action = press(top, key);

        top->needs_drawing = true;
        if (action != VIEWER_CONTINUE) {
            top->next_refresh_ns = 0;
            return action;
        }
    }
    if (monotonic_ns() >= top->next_refresh_ns || is_paused != top->was_paused)
        refresh(top);
    top->was_paused = is_paused;
    if (top->needs_drawing)
        draw(top, is_paused);
    return VIEWER_CONTINUE;
}

static bool check(void *self, GError **error)
{
    struct top *top = self;

    top->screen = screen_open(error);
    return top->screen;
}

static bool start(void *self, struct outputs *outputs, const struct catalog *catalog G_GNUC_UNUSED,
                  GError **error G_GNUC_UNUSED)
{
    struct top *top = self;

    top->outputs = outputs;
    screen_take_over(top->screen);
    return true;
}

static void stop(void *self)
{
    struct top *top = self;

    g_clear_pointer(&top->screen, screen_close);
}

int command_top(int argc, char **argv)
{
    struct top top = {0};
    const struct viewer viewer = {
        .self = &top,
        .usage = "-p PID\n-n NAME\n-- CMD [ARG...]",
        .about = "Show the table of operations live, and the report on leaving."
                 "\vKeys: q quit, Enter open a row's histogram and callers, left and right sort, "
                 "i invert the order, / filter, p pause, r reset, t threads and waits, "
                 "w warnings.",
        .check = check,
        .start = start,
        .tick = tick,
        .stop = stop,
    };

    table_init(&top.table);
    int status = record_with_viewer(argc, argv, &viewer);
    stop(&top);
    table_clear(&top.table);
    return status;
}
