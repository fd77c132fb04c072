#include "output/pprof/live.h"

#include "base/clock.h"
#include "model/weights.h"
#include "output/caption.h"
#include "output/pprof/encoder.h"

#include <stdlib.h>

static const struct limit stacks_limit = {"profile-stacks", LIVE_PROFILE_STACKS_MAX,
                                          "distinct stacks in one scraped profile",
                                          "later ones count as [no stack]"};

struct profiled_stack {
    struct key key; /* process, stack, reason */
    struct weighted_stack weights;
};

struct live_profile {
    struct report *report; /* for its times, losses and warnings */
    struct weights names;  /* only to find the first process of a name */
    struct keyed_table stacks;
    uint64_t start_ns;
    bool was_paused;
    bool has_estimates;

    FILE *out; /* NULL until it is being written */
    char *bytes;
    size_t size;
    struct pprof_encoder *encoder;
    guint written;
};

struct live_profile *live_profile_new(const struct catalog *catalog, bool is_paused)
{
    struct live_profile profile = {
        .report = report_new(catalog, &(struct model_options){0}),
        .names = weights_new(catalog, 0),
        .stacks = keyed_table_new(sizeof(struct profiled_stack), LIVE_PROFILE_STACKS_MAX, g_free),
        .start_ns = monotonic_ns(),
        .was_paused = is_paused,
    };

    profile.report->wall_clock_ns = clock_ns(CLOCK_REALTIME);
    return g_memdup2(&profile, sizeof(profile));
}

static void end_writing(struct live_profile *profile)
{
    g_clear_pointer(&profile->encoder, pprof_end);
    g_clear_pointer(&profile->out, fclose);
}

void live_profile_free(struct live_profile *profile)
{
    end_writing(profile);
    free(profile->bytes);
    keyed_table_clear(&profile->stacks);
    weights_clear(&profile->names);
    report_free(profile->report);
    g_free(profile);
}

static struct weighted_stack *stack_at(struct live_profile *profile, uint32_t process,
                                       uint32_t stack, enum wait_reason reason)
{
    struct key key = {{weights_first_of_name(&profile->names, process), stack, reason}};
    struct profiled_stack *entry = keyed_table_get(&profile->stacks, &key);

    if (!entry) {
        key.parts[1] = 0;
        entry = keyed_table_get_always(&profile->stacks, &key);
    }
    entry->weights.process = key.parts[0];
    entry->weights.stack = key.parts[1];
    entry->weights.reason = reason;
    return &entry->weights;
}

/* Whole, even if it began before the profile: scrapes that follow one another then miss nothing. */
static void add_period(struct live_profile *profile, const struct event *event)
{
    const struct period_event *period = &event->period;
    uint64_t delay_ns = period->split.blocked_ns || period->wakeups ? period->delay_ns : 0;

    if (period->split.blocked_ns || delay_ns) {
        struct weighted_stack *wait =
            stack_at(profile, event->process, event->stack, period->reason);

        wait->blocked_ns += period->split.blocked_ns;
        wait->runnable_ns += delay_ns;
        profile->has_estimates |= !!(period->flags & PERIOD_SAMPLED_STACK);
    }
    if (period->split.runnable_ns > delay_ns)
        stack_at(profile, event->process, 0, WAIT_OTHER)->runnable_ns +=
            period->split.runnable_ns - delay_ns;
}

void live_profile_add(struct live_profile *profile, const struct event *event)
{
    struct report *report = profile->report;

    if (profile->out)
        return;
    if (event->type == EVENT_SAMPLE) {
        stack_at(profile, event->process, event->stack, WAIT_OTHER)->cpu_ns +=
            event->sample.period_ns;
        report->cpu_samples++;
        report->sampled_ns += event->sample.period_ns;
    } else if (event->type == EVENT_PERIOD) {
        add_period(profile, event);
    } else if (event->type == EVENT_LOSS) {
        loss_add(&report->lost, &event->loss);
        report->lost.events = 0; /* those are calls */
    }
    profile->was_paused |= event->type == EVENT_PAUSE;
}

bool live_profile_is_empty(const struct live_profile *profile)
{
    return !profile->stacks.entries->len;
}

static void begin_writing(struct live_profile *profile, bool has_waits)
{
    struct report *report = profile->report;

    report->duration_ns = monotonic_ns() - profile->start_ns;
    if (profile->was_paused)
        report_warn(report, "tracing was paused for some or all of this time");
    if (profile->has_estimates)
        report_warn(report, "the stacks of some waits were sampled, so their shares are estimates");
    if (profile->stacks.refusals)
        g_ptr_array_add(report->warnings, limit_warning(&stacks_limit));
    g_auto(GStrv) notes = caption_notes(report);
    /* Parca and Pyroscope name a series by its period's type, so an empty profile has one too. */
    struct pprof_head head = {VALUE_CPU, has_waits ? VALUE_COUNT : VALUE_OFF_CPU, VALUE_CPU,
                              MAX(report->sampled_ns / MAX(report->cpu_samples, 1), 1), notes};

    /* Both fail only for lack of memory, which ends the tool wherever GLib meets it. */
    profile->out = open_memstream(&profile->bytes, &profile->size);
    profile->encoder = profile->out ? pprof_begin(profile->out, report, &head, NULL) : NULL;
    if (!profile->encoder)
        g_error("out of memory");
}

GBytes *live_profile_write(struct live_profile *profile, bool has_waits, uint64_t until_ns)
{
    const GPtrArray *stacks = profile->stacks.entries;

    if (!profile->out)
        begin_writing(profile, has_waits);
    while (profile->written < stacks->len && monotonic_ns() < until_ns)
        pprof_add(profile->encoder,
                  &((struct profiled_stack *)stacks->pdata[profile->written++])->weights);
    if (profile->written < stacks->len)
        return NULL;
    end_writing(profile);
    return g_bytes_new(profile->bytes, profile->size);
}
