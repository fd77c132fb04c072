#include "model/coverage.h"

struct covered_span {
    uint64_t start_ns;
    uint64_t end_ns;
};

void coverage_add(struct coverage *coverage, uint64_t start_ns, uint64_t end_ns)
{
    if (end_ns <= start_ns)
        return;
    if (!coverage->spans)
        coverage->spans = g_array_new(FALSE, FALSE, sizeof(struct covered_span));
    const struct covered_span *spans = (const struct covered_span *)coverage->spans->data;
    struct covered_span joined = {start_ns, end_ns};
    guint after = coverage->spans->len;

    /* The usual case, and once for each command of a device. */
    if (after + 1 < COVERAGE_SPANS_MAX && (!after || spans[after - 1].end_ns < start_ns)) {
        g_array_append_val(coverage->spans, joined);
        coverage->covered_ns += end_ns - start_ns;
        return;
    }
    if (start_ns < coverage->forgotten_until_ns)
        coverage->doubtful_ns += MIN(end_ns, coverage->forgotten_until_ns) - start_ns;
    while (after && spans[after - 1].start_ns > end_ns)
        after--;
    guint first = after;
    for (; first && spans[first - 1].end_ns >= start_ns; first--) {
        const struct covered_span *touched = &spans[first - 1];

        joined.start_ns = MIN(joined.start_ns, touched->start_ns);
        joined.end_ns = MAX(joined.end_ns, touched->end_ns);
        coverage->covered_ns -= touched->end_ns - touched->start_ns;
    }
    coverage->covered_ns += joined.end_ns - joined.start_ns;
    g_array_remove_range(coverage->spans, first, after - first);
    g_array_insert_val(coverage->spans, first, joined);
    if (coverage->spans->len < COVERAGE_SPANS_MAX)
        return;
    const guint dropped = COVERAGE_SPANS_MAX / 4;

    coverage->forgotten_until_ns =
        MAX(coverage->forgotten_until_ns,
            g_array_index(coverage->spans, struct covered_span, dropped - 1).end_ns);
    g_array_remove_range(coverage->spans, 0, dropped);
}

static uint64_t overlap_ns(struct covered_span one, struct covered_span other)
{
    uint64_t end_ns = MIN(one.end_ns, other.end_ns);

    return end_ns - MIN(end_ns, MAX(one.start_ns, other.start_ns));
}

uint64_t coverage_within(const struct coverage *coverage, uint64_t start_ns, uint64_t end_ns)
{
    struct covered_span stretch = {start_ns, end_ns};
    uint64_t ns = overlap_ns(stretch, (struct covered_span){0, coverage->forgotten_until_ns});

    for (guint i = 0; coverage->spans && i < coverage->spans->len; i++)
        ns += overlap_ns(stretch, g_array_index(coverage->spans, struct covered_span, i));
    return ns;
}

struct coverage coverage_copy(const struct coverage *coverage)
{
    struct coverage copy = *coverage;

    copy.spans = coverage->spans ? g_array_copy(coverage->spans) : NULL;
    return copy;
}

void coverage_clear(struct coverage *coverage)
{
    if (coverage->spans)
        g_array_unref(coverage->spans);
    *coverage = (struct coverage){0};
}
