#include "model/timeline/cells.h"

#define FIRST_SHIFT 10U
/* Fewer would show nothing of a run's course, so names are given up first. */
#define FEWEST_INTERVALS 64U
#define MOST_PIECES 64U

struct cells cells_new(guint most)
{
    return (struct cells){keyed_table_new(sizeof(struct cell), most, g_free), FIRST_SHIFT, 0};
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
    for (guint i = 0; i < old.entries->len; i++) {
        struct cell *half = old.entries->pdata[i];

        half->key.parts[CELL_INTERVAL] /= 2;
        struct cell *sum = keyed_table_get_always(&cells->table, &half->key);

        sum->ns += half->ns;
        sum->count += half->count;
    }
    keyed_table_clear(&old);
}

static bool is_too_fine(const struct cells *cells, uint64_t duration_ns)
{
    uint64_t last = cells->until_ns >> cells->shift;
    uint64_t pieces = (duration_ns >> cells->shift) + 2;

    return last > G_MAXUINT32 || pieces > MOST_PIECES ||
           (cells->table.entries->len + pieces > cells->table.limit && last >= FEWEST_INTERVALS);
}

static struct cell *sum_of(struct cells *cells, const struct key *key)
{
    struct cell *sum = keyed_table_get(&cells->table, key);

    if (sum)
        return sum;
    struct key nameless = *key;

    nameless.parts[CELL_NAME] = 0;
    return keyed_table_get_always(&cells->table, &nameless);
}

void cells_add(struct cells *cells, struct cell *cell, uint64_t start_ns, uint64_t duration_ns)
{
    cells->until_ns = MAX(cells->until_ns, start_ns + duration_ns);
    while (is_too_fine(cells, duration_ns))
        double_intervals(cells);
    do {
        uint64_t interval = start_ns >> cells->shift;
        uint64_t piece_ns = MIN(((interval + 1) << cells->shift) - start_ns, duration_ns);
        uint64_t ns = piece_ns == duration_ns
                          ? cell->ns
                          : (uint64_t)((unsigned __int128)cell->ns * piece_ns / duration_ns);

        cell->key.parts[CELL_INTERVAL] = (uint32_t)interval;
        struct cell *sum = sum_of(cells, &cell->key);

        sum->ns += ns;
        sum->count += cell->count;
        cell->ns -= ns;
        cell->count = 0;
        start_ns += piece_ns;
        duration_ns -= piece_ns;
    } while (duration_ns);
}
