#include "session/sampling.h"

#include "base/clock.h"
#include "base/log.h"
#include "event/pytorch.h"

/* Long enough for most programs to begin their work, and short enough for a live view. */
#define TRIAL_NS (3 * NS_PER_S)

enum sampling_state {
    UNDECIDED,
    ON_TRIAL,
    DROPPED, /* until there is unseen work */
    ON,
};

struct sampling {
    struct catalog *catalog;
    struct sink next;
    struct sampling_timers timers;
    enum sampling_state state;
    bool has_timers;
    bool has_traced_work;
    bool has_unseen_work;
    uint64_t offered_ns;
    uint64_t started_ns;
    GArray *held; /* struct event */

    /* A sample that is kept from the report must not count among its cut stacks either. */
    uint64_t cuts_to_hide;
    uint64_t cuts_hidden;
};

struct sampling *sampling_new(struct catalog *catalog, const struct sink *next,
                              const struct sampling_timers *timers)
{
    struct sampling *sampling = g_new0(struct sampling, 1);

    sampling->catalog = catalog;
    sampling->next = *next;
    sampling->timers = *timers;
    sampling->held = g_array_new(FALSE, FALSE, sizeof(struct event));
    return sampling;
}

void sampling_free(struct sampling *sampling)
{
    g_array_unref(sampling->held);
    g_free(sampling);
}

static void start_timers(struct sampling *sampling)
{
    sampling->has_timers = sampling->timers.start(sampling->timers.self);
}

static void turn_on(struct sampling *sampling)
{
    sampling->state = ON;
    log_debug(LOG_PROBES, "CPU samples are on");
    if (!sampling->has_timers)
        sink_warn(&sampling->next, sampling->catalog,
                  "no CPU samples: the kernel refused the sampling program; --verbose shows why");
}

static void pass_trial(struct sampling *sampling, uint64_t now_ns)
{
    turn_on(sampling);
    for (guint i = 0; i < sampling->held->len; i++)
        sink_send(&sampling->next, &g_array_index(sampling->held, struct event, i));
    g_array_set_size(sampling->held, 0);
    if (sampling->cuts_hidden)
        sink_send(&sampling->next, &(struct event){.type = EVENT_LOSS,
                                                   .time_ns = now_ns,
                                                   .loss.cut_stacks = sampling->cuts_hidden});
    sampling->cuts_to_hide = 0;
}

static void start_late(struct sampling *sampling, uint64_t now_ns)
{
    start_timers(sampling);
    turn_on(sampling);
    if (sampling->has_timers)
        sink_warn(&sampling->next, sampling->catalog,
                  "the CPU samples leave out the first %.1f s, before untraced device work was "
                  "noticed; --cpu samples the whole run",
                  (double)(now_ns - sampling->started_ns) / NS_PER_S);
}

void sampling_demand(struct sampling *sampling)
{
    if (sampling->state != UNDECIDED)
        return;
    start_timers(sampling);
    turn_on(sampling);
}

void sampling_offer(struct sampling *sampling, bool has_hooks, uint64_t now_ns)
{
    if (!has_hooks || sampling->has_unseen_work)
        sampling_demand(sampling);
    if (sampling->state != UNDECIDED)
        return;
    start_timers(sampling);
    sampling->state = ON_TRIAL;
    sampling->offered_ns = now_ns;
    log_debug(LOG_PROBES, "CPU samples are held back, in case traced work shows up");
}

void sampling_step(struct sampling *sampling, uint64_t now_ns)
{
    if (sampling->state == ON_TRIAL && sampling->has_traced_work && !sampling->has_unseen_work) {
        sampling->state = DROPPED;
        sampling->timers.stop(sampling->timers.self);
        g_array_set_size(sampling->held, 0);
        log_debug(LOG_PROBES, "CPU samples are discarded and stopped, since traced work showed up");
    } else if (sampling->state == ON_TRIAL &&
               (sampling->has_unseen_work || now_ns >= sampling->offered_ns + TRIAL_NS)) {
        pass_trial(sampling, now_ns);
    } else if (sampling->state == DROPPED && sampling->has_unseen_work) {
        start_late(sampling, now_ns);
    }
}

bool sampling_is_on(const struct sampling *sampling)
{
    return sampling->state == ON && sampling->has_timers;
}

/* Looking for devices is not yet work. A build is, and a compiler's stacks are dear to sample. */
static bool is_work(const struct operation *operation)
{
    return operation->kind == KIND_API ? operation->role == ROLE_BUILD
                                       : !is_pytorch_range(operation);
}

static bool is_traced_work(const struct sampling *sampling, const struct event *event)
{
    switch (event->type) {
    case EVENT_CALL:
    case EVENT_TOTAL:
        return is_work(catalog_operation(sampling->catalog, event->operation));
    case EVENT_DEVICE:
    case EVENT_DEVICE_TOTAL:
    case EVENT_CACHE:
    case EVENT_COUNTER:
        return true;
    default:
        return false;
    }
}

static bool is_cut(const struct catalog *catalog, uint32_t stack)
{
    while (stack && catalog_stack(catalog, stack)->callers)
        stack = catalog_stack(catalog, stack)->callers;
    return stack &&
           catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->kind == FRAME_NOTE;
}

static void hold_back(struct sampling *sampling, const struct event *sample)
{
    sampling->cuts_to_hide += is_cut(sampling->catalog, sample->stack);
    if (sampling->state == ON_TRIAL)
        g_array_append_vals(sampling->held, sample, 1);
}

static void send_loss(struct sampling *sampling, struct event event)
{
    uint64_t hidden = MIN(sampling->cuts_to_hide, event.loss.cut_stacks);

    event.loss.cut_stacks -= hidden;
    sampling->cuts_to_hide -= hidden;
    sampling->cuts_hidden += hidden;
    sink_send(&sampling->next, &event);
}

static bool has_split(const struct event *event)
{
    return (event->type == EVENT_CALL && event->call.flags & CALL_HAS_SPLIT) ||
           (event->type == EVENT_TOTAL && event->total.flags & CALL_HAS_SPLIT);
}

/* A run that fails the trial would otherwise have splits for its first few calls only. */
static void send_without_split(struct sampling *sampling, struct event event)
{
    if (event.type == EVENT_CALL) {
        event.call.flags &= ~CALL_HAS_SPLIT;
        event.call.runnable_ns = event.call.blocked_ns = 0;
    } else {
        event.total.flags &= ~CALL_HAS_SPLIT;
        event.total.runnable_ns = event.total.blocked_ns = 0;
    }
    sink_send(&sampling->next, &event);
}

static void accept(void *self, const struct event *event)
{
    struct sampling *sampling = self;

    if (!sampling->has_traced_work)
        sampling->has_traced_work = is_traced_work(sampling, event);
    sampling->has_unseen_work |= event->type == EVENT_UNSEEN;
    if (event->type == EVENT_START)
        sampling->started_ns = event->time_ns;
    if (event->type == EVENT_STOP && sampling->state == ON_TRIAL &&
        (!sampling->has_traced_work || sampling->has_unseen_work))
        pass_trial(sampling, event->time_ns);

    if (sampling->state != ON && (event->type == EVENT_SAMPLE || event->type == EVENT_PERIOD))
        hold_back(sampling, event);
    else if (sampling->state != ON && has_split(event))
        send_without_split(sampling, *event);
    else if (event->type == EVENT_LOSS)
        send_loss(sampling, *event);
    else
        sink_send(&sampling->next, event);
}

struct sink sampling_sink(struct sampling *sampling)
{
    return (struct sink){accept, sampling};
}
