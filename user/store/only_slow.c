#include "store/only_slow.h"

#include "base/clock.h"
#include "event/contribution.h"
#include "model/slow_calls.h"
#include "store/interval_sums.h"

#define INTERVAL_SECONDS_MIN 1U
#define INTERVAL_SECONDS_MAX 600U
#define BYTES_PER_SECOND 300U /* 26 MB a day */
#define SUMS_MAX 65536U

struct only_slow {
    struct catalog *catalog;
    struct interval_event kept;
    struct sink next;
    struct interval_sums *sums;
    struct activity *activity;
    bool is_summing;   /* in a run, unless that comes as sums already */
    uint64_t start_ns; /* of the interval */
    uint64_t now_ns;
    uint64_t reset_ns;
};

static void begin_interval(struct only_slow *filter, uint64_t now_ns)
{
    filter->start_ns = filter->now_ns = now_ns;
    sink_send(&filter->next,
              &(struct event){EVENT_INTERVAL, .time_ns = now_ns, .interval = filter->kept});
}

void only_slow_end_interval(struct only_slow *filter, uint64_t now_ns)
{
    if (!filter->is_summing)
        return;
    now_ns = MAX(now_ns, filter->start_ns);
    interval_sums_send(filter->sums, filter->start_ns, now_ns);
    begin_interval(filter, now_ns);
}

void only_slow_tick(struct only_slow *filter, uint64_t now_ns)
{
    uint64_t seconds = CLAMP(interval_sums_bytes(filter->sums) / BYTES_PER_SECOND,
                             INTERVAL_SECONDS_MIN, INTERVAL_SECONDS_MAX);

    filter->now_ns = MAX(filter->now_ns, now_ns);
    if (filter->now_ns - filter->start_ns >= seconds * NS_PER_S)
        only_slow_end_interval(filter, filter->now_ns);
}

static void send_explanation(const struct only_slow *filter, const struct event *call,
                             uint32_t stack, struct explanation_event part)
{
    struct event event = *call;

    event.type = EVENT_EXPLANATION;
    event.stack = stack;
    event.explanation = part;
    sink_send(&filter->next, &event);
}

static void send_slow_call(const struct only_slow *filter, struct event call)
{
    if (!call_has_split(call.call.flags)) {
        sink_send(&filter->next, &call);
        return;
    }
    struct explanation *explanation = explain_call(filter->catalog, filter->activity, &call);

    for (guint i = 0; i < explanation->waits->len; i++) {
        const struct wait *wait = &g_array_index(explanation->waits, struct wait, i);

        send_explanation(filter, &call, wait->stack,
                         (struct explanation_event){wait->count, wait->unfinished, wait->total_ns,
                                                    wait->delay_ns, wait->woken_by, wait->reason,
                                                    .is_estimate = wait->is_estimate});
    }
    for (guint i = 0; i < explanation->samples->len; i++) {
        struct sampled_stack sampled = g_array_index(explanation->samples, struct sampled_stack, i);

        send_explanation(filter, &call, sampled.stack,
                         (struct explanation_event){sampled.samples, .total_ns = sampled.cpu_ns,
                                                    .is_on_cpu = true});
    }
    call.call.flags |= CALL_EXPLAINED | (explanation->lacks_start ? CALL_LACKS_START : 0);
    explanation_release(explanation);
    sink_send(&filter->next, &call);
}

/* A reset leaves these out, or cuts them, and could not find them in a sum. */
static bool began_before_reset(const struct only_slow *filter, const struct event *event)
{
    if (event->type == EVENT_DEVICE && event->device.enqueued_ns)
        return event->device.enqueued_ns < filter->reset_ns;
    return (event_has_trait(event, TRAIT_HAS_START) || event->type == EVENT_PERIOD) &&
           event->time_ns < filter->reset_ns;
}

static void take_event(struct only_slow *filter, const struct event *event)
{
    struct event estimated;

    if (event->type == EVENT_PERIOD || event->type == EVENT_SAMPLE)
        activity_add(filter->activity, event);
    if (event->type == EVENT_CALL &&
        activity_estimate_split(filter->activity, filter->catalog, event, &estimated))
        event = &estimated;

    if (event->type == EVENT_CALL && event->call.duration_ns > filter->kept.slow_ns)
        send_slow_call(filter, *event);
    else if ((event->type == EVENT_DEVICE && event->device.duration_ns > filter->kept.slow_ns) ||
             began_before_reset(filter, event) || !interval_sums_add(filter->sums, event))
        sink_send(&filter->next, event);

    /* A target can forge the times in its shim's records, but not these. */
    if (event->type == EVENT_OVERHEAD || event->type == EVENT_SAMPLE)
        only_slow_tick(filter, event->time_ns);
    if (interval_sums_count(filter->sums) >= SUMS_MAX)
        only_slow_end_interval(filter, filter->now_ns);
}

static void start_run(struct only_slow *filter, const struct event *start)
{
    only_slow_end_interval(filter, filter->now_ns);
    sink_send(&filter->next, start);
    activity_free(filter->activity);
    filter->activity = activity_new();
    filter->is_summing = true;
    filter->reset_ns = 0;
    begin_interval(filter, start->time_ns);
}

static void accept_event(void *self, const struct event *event)
{
    struct only_slow *filter = self;

    switch (event->type) {
    case EVENT_START:
        start_run(filter, event);
        return;
    case EVENT_STOP:
    case EVENT_INTERVAL:
        only_slow_end_interval(filter, event->time_ns);
        filter->is_summing = false;
        break;
    case EVENT_RESET:
        filter->reset_ns = event->time_ns;
        only_slow_end_interval(filter, event->time_ns);
        break;
    case EVENT_PAUSE:
    case EVENT_RESUME:
        only_slow_end_interval(filter, event->time_ns);
        break;
    case EVENT_PROCESS_EXIT:
        interval_sums_send_memory(filter->sums, filter->start_ns);
        break;
    default:
        if (filter->is_summing) {
            take_event(filter, event);
            return;
        }
    }
    sink_send(&filter->next, event);
}

struct sink only_slow_sink(struct only_slow *filter)
{
    return (struct sink){accept_event, filter};
}

struct only_slow *only_slow_new(struct catalog *catalog, const struct model_options *options,
                                struct sink next)
{
    /* Both are read from a call's stack. */
    unsigned splits = options->splits | (options->splits & SPLIT_ORIGIN ? SPLIT_ORIGIN : 0);
    struct only_slow filter = {catalog,
                               {options->slow_ns, splits},
                               next,
                               interval_sums_new(catalog, splits, options->lines, next),
                               .activity = activity_new()};

    return g_memdup2(&filter, sizeof(filter));
}

void only_slow_free(struct only_slow *filter)
{
    if (!filter)
        return;
    interval_sums_free(filter->sums);
    activity_free(filter->activity);
    g_free(filter);
}
