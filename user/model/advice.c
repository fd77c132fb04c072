#include "model/advice.h"

#include "base/text.h"
#include "model/stack_places.h"
#include "model/verdict.h"

void advise(struct advice *advice, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_string_append_vprintf(advice->text, format, args);
    va_end(args);
}

static const char *keep(struct advice *advice, char *text)
{
    g_ptr_array_add(advice->texts, text);
    return text;
}

const char *time_text(struct advice *advice, uint64_t ns)
{
    return keep(advice, text_duration((double)ns));
}

const char *count_text(struct advice *advice, uint64_t count)
{
    return keep(advice, text_count(count));
}

void advise_stack(struct advice *advice, const struct report *report, uint32_t stack,
                  uint32_t parent)
{
    g_string_append(advice->text, stack || parent ? ", in " : "");
    stack_append_briefly(advice->text, report->catalog, stack, parent);
}

static double idle_percent(const struct device_split *split)
{
    return percent_of(device_split_idle_ns(split), device_split_total_ns(split));
}

void advise_idle_share(struct advice *advice, const struct device_use *device)
{
    advise(advice, "idle for ");
    if (steady_state_differs(device))
        advise(advice,
               "%.1f%% of its %s of work, and for %.1f%% of the whole run, which adds the "
               "time before and after.",
               idle_percent(&device->steady),
               time_text(advice, device_split_total_ns(&device->steady)),
               idle_percent(&device->whole));
    else
        advise(advice, "%.1f%% of the run.", idle_percent(&device->whole));
}

void advise_idle_step(struct advice *advice, const struct device_use *device)
{
    if (device->step.name)
        advise(advice, " Of its %s of idle time at work, %s%s was spent in %s.",
               time_text(advice, device_split_idle_ns(&device->steady)),
               device->step.is_estimate ? "an estimated " : "",
               time_text(advice, device->step.steady_ns), device->step.name);
}

uint64_t saving_found(const struct report *report, const char *topic)
{
    for (guint i = 0; i < report->findings->len; i++)
        if (g_str_equal(g_array_index(report->findings, struct finding, i).topic, topic))
            return g_array_index(report->findings, struct finding, i).saving_ns;
    return 0;
}

const struct row *best_row(const struct report *report, double (*score)(const struct row *),
                           unsigned *matches)
{
    const struct row *best = NULL;
    unsigned count = 0;

    for (guint i = 0; i < report->rows->len; i++) {
        if (!(score(row_at(report, i)) > 0))
            continue;
        count++;
        if (!best || score(row_at(report, i)) > score(best))
            best = row_at(report, i);
    }
    if (matches)
        *matches = count;
    return best;
}
