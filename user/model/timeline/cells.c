#include "model/timeline/cells.h"

#include <string.h>

#define FIRST_SHIFT 10U
/* Fewer would show nothing of a run's course, so names are given up first. */
#define FEWEST_INTERVALS 64U
#define MOST_PIECES 64U

struct cells cells_new(guint most)
{
    return (struct cells){keyed_table_new(sizeof(struct cell), most, g_free), .shift = FIRST_SHIFT};
}

void cells_clear(struct cells *cells)
{
    keyed_table_clear(&cells->table);
}

static void double_intervals(struct cells *cells)
{
    struct keyed_table old = cells->table;

    cells->table = keyed_table_new(sizeof(struct cell), old.limit, g_free);
    cells->shift++;
    memset(cells->recent, 0, sizeof(cells->recent));
    for (guint i = 0; i < old.entries->len; i++) {
        struct cell *half = old.entries->pdata[i];

        half->key.parts[CELL_INTERVAL] /= 2;
        struct cell *sum = keyed_table_get_always(&cells->table, &half->key);

        sum->ns += half->ns;
        sum->count += half->count;
    }
    keyed_table_clear(&old);
}

void cells_widen(struct cells *cells, uint64_t interval_ns)
{
    while (MIN(interval_ns, INT64_MAX) >> cells->shift)
        double_intervals(cells);
}

static bool is_too_fine(const struct cells *cells, uint64_t duration_ns)
{
    uint64_t last = cells->until_ns >> cells->shift;
    uint64_t pieces = (duration_ns >> cells->shift) + 2;

    return last > G_MAXUINT32 || pieces > MOST_PIECES ||
           (cells->table.entries->len + pieces > cells->table.limit && last >= FEWEST_INTERVALS);
}

static struct cell *cell_of(struct cells *cells, struct cell_owner owner, uint32_t interval)
{
    struct cell **recent =
        &cells->recent[(owner.track * 29U + owner.kind * 11U + owner.name) % RECENT_CELLS];
    const uint32_t *parts = *recent ? (*recent)->key.parts : NULL;

    if (parts && parts[CELL_INTERVAL] == interval && parts[CELL_NAME] == owner.name &&
        parts[CELL_TRACK] == owner.track && parts[CELL_KIND] == owner.kind)
        return *recent;
    struct key key = {{owner.track, owner.kind, owner.name, interval}};

    if ((*recent = keyed_table_get(&cells->table, &key)))
        return *recent;
    key.parts[CELL_NAME] = 0;
    return keyed_table_get_always(&cells->table, &key);
}

void cells_add(struct cells *cells, struct cell_owner owner, const struct slice *slice,
               uint64_t count)
{
    uint64_t start_ns = slice->start_ns;
    uint64_t left_ns = slice->duration_ns;
    uint64_t own_ns = slice->own_ns;

    cells->until_ns = MAX(cells->until_ns, start_ns + left_ns);
    while (is_too_fine(cells, left_ns))
        double_intervals(cells);
    do {
        uint64_t interval = start_ns >> cells->shift;
        uint64_t piece_ns = MIN(((interval + 1) << cells->shift) - start_ns, left_ns);
        uint64_t ns = piece_ns == left_ns
                          ? own_ns
                          : (uint64_t)((unsigned __int128)own_ns * piece_ns / left_ns);
        struct cell *cell = cell_of(cells, owner, (uint32_t)interval);

        cell->ns += ns;
        cell->count += count;
        count = 0;
        own_ns -= ns;
        start_ns += piece_ns;
        left_ns -= piece_ns;
    } while (left_ns);
}
