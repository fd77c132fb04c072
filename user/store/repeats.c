/* Finds a run that is given twice, also where a reset or a filter has trimmed one copy of it. */
#include "store/reader.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_origin(const void *left, const void *right)
{
    const struct run *a = *(const struct run *const *)left;
    const struct run *b = *(const struct run *const *)right;

    return COMPARE(run_clock_offset(a), run_clock_offset(b))
               ?: COMPARE(run_origin_ns(a), run_origin_ns(b)) ?: COMPARE(a->start_ns, b->start_ns);
}

static bool overlap(const struct run *a, const struct run *b)
{
    return run_origin_ns(a) == run_origin_ns(b) &&
           (b->start_ns < a->stop_ns || b->start_ns == a->start_ns);
}

static int by_stop(const void *left, const void *right)
{
    const struct run *a = *(const struct run *const *)left;
    const struct run *b = *(const struct run *const *)right;

    return COMPARE(run_clock_offset(a), run_clock_offset(b)) ?: COMPARE(a->stop_ns, b->stop_ns);
}

/* Older formats do not say how much was trimmed, so there a repeat is known by its end. */
static bool end_together(const struct run *a, const struct run *b)
{
    return !(a->knows_skipped && b->knows_skipped) && a->recording != b->recording &&
           a->stop_ns == b->stop_ns;
}

static bool check_neighbours(GPtrArray *runs, GCompareFunc order,
                             bool (*is_repeat)(const struct run *, const struct run *),
                             GError **error)
{
    g_ptr_array_sort(runs, order);
    for (guint i = 1; i < runs->len; i++) {
        const struct run *a = runs->pdata[i - 1];
        const struct run *b = runs->pdata[i];

        if (run_clock_offset(a) == run_clock_offset(b) && is_repeat(a, b))
            return fail(error,
                        "%s and %s hold the same run, which would count twice; leave one out",
                        recording_facts(a->recording)->path, recording_facts(b->recording)->path);
    }
    return true;
}

bool runs_are_distinct(GPtrArray *runs, GError **error)
{
    g_autoptr(GPtrArray) sorted = g_ptr_array_copy(runs, NULL, NULL);

    return check_neighbours(sorted, by_origin, overlap, error) &&
           check_neighbours(sorted, by_stop, end_together, error);
}
