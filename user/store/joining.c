#include "store/joining.h"

struct seam {
    const struct run *part;
    bool is_first;
    bool is_last;
    struct sink next;
};

static struct joined_run *latest_of_same_run(const GPtrArray *joined, const struct run *part)
{
    for (guint i = joined->len; part->part && i-- > 0;) {
        struct joined_run *earlier = joined->pdata[i];

        if (run_clock_offset(&earlier->whole) == run_clock_offset(part) &&
            run_origin_ns(&earlier->whole) == run_origin_ns(part))
            return earlier;
    }
    return NULL;
}

void runs_join(GPtrArray *joined, const struct run *run)
{
    struct joined_run *into = latest_of_same_run(joined, run);

    if (into && !into->whole.is_cut_off && into->whole.stop_ns == run->start_ns) {
        into->whole.stop_ns = run->stop_ns;
        into->whole.is_cut_off = run->is_cut_off;
        g_array_append_vals(into->whole.resets, run->resets->data, run->resets->len);
        g_array_append_vals(into->whole.intervals, run->intervals->data, run->intervals->len);
    } else {
        struct joined_run new = {*run, g_ptr_array_new(),
                                 into ? run->start_ns - into->whole.stop_ns : 0};

        new.whole.resets = g_array_copy(run->resets);
        new.whole.intervals = g_array_copy(run->intervals);
        g_ptr_array_add(joined, into = g_memdup2(&new, sizeof(new)));
    }
    g_ptr_array_add(into->parts, (void *)run);
}

void joined_run_free(void *self)
{
    struct joined_run *joined = self;

    run_clear(&joined->whole);
    g_ptr_array_unref(joined->parts);
    g_free(joined);
}

static void pass_unless_added_by_cut(void *self, const struct event *event)
{
    const struct seam *seam = self;
    bool is_opening = event->type == EVENT_START || (event_has_trait(event, TRAIT_LASTS) &&
                                                     event->time_ns == seam->part->start_ns);

    if (is_opening ? seam->is_first : event->type != EVENT_STOP || seam->is_last)
        sink_send(&seam->next, event);
}

bool joined_run_read(const struct joined_run *joined, struct sink sink, GError **error)
{
    for (guint i = 0; i < joined->parts->len; i++) {
        struct seam seam = {joined->parts->pdata[i], i == 0, i + 1 == joined->parts->len, sink};

        if (!run_read(seam.part, (struct sink){pass_unless_added_by_cut, &seam}, error))
            return false;
    }
    return true;
}
