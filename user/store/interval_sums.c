#include "store/interval_sums.h"

#include "event/contribution.h"
#include "event/probe_time.h"
#include "model/report.h"
#include "model/table.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define ROW_BYTES 60
#define BUCKET_BYTES 3

/* What only the last period of a thread's interval may say. */
#define PERIOD_ENDINGS (PERIOD_STILL_BLOCKED | PERIOD_LAST)

struct sum_key {
    enum event_type type;
    uint32_t process;
    uint32_t operation;
    uint32_t parent;
    uint32_t stack;
    uint32_t label;
    uint32_t tid;
    uint32_t own[5]; /* from the event's own part */
};

struct running_sum {
    struct sum_key key;
    struct event event;
    struct stats times; /* of an EVENT_SUMS */
    /* Of an EVENT_MEMORY: what came before the latest peak that it knows of. `event` has the rest.
     */
    struct memory_event until_peak;
    uint64_t peaks_seen;
};

struct summed_thread {
    struct key key;   /* process, tid */
    uint64_t next_ns; /* where its next sum of periods is laid */
    struct running_sum *latest;
    uint32_t ending; /* the PERIOD_ENDINGS of its latest period */
};

struct memory_level {
    uint64_t below_peak_bytes; /* the highest since the sums were last sent */
    uint64_t peaks;
};

struct interval_sums {
    struct catalog *catalog;
    unsigned splits;
    bool keeps_lines;
    struct sink next;
    GHashTable *by_key;
    GPtrArray *all;    /* struct running_sum, in the order in which they began */
    GPtrArray *memory; /* those of them that are of EVENT_MEMORY */
    struct keyed_table threads;
    uint64_t buckets;
    struct memory_level levels[MEMORY_SPACE_COUNT];
    bool has_warned_of_peaks;
};

static guint hash_key(gconstpointer key)
{
    return (guint)XXH3_64bits(key, sizeof(struct sum_key));
}

static gboolean keys_equal(gconstpointer left, gconstpointer right)
{
    return memcmp(left, right, sizeof(struct sum_key)) == 0;
}

static void free_sum(void *sum)
{
    stats_clear(&((struct running_sum *)sum)->times);
    g_free(sum);
}

struct interval_sums *interval_sums_new(struct catalog *catalog, unsigned splits, bool keeps_lines,
                                        struct sink next)
{
    struct interval_sums sums = {
        catalog,
        splits,
        keeps_lines,
        next,
        g_hash_table_new(hash_key, keys_equal),
        g_ptr_array_new_with_free_func(free_sum),
        g_ptr_array_new(),
        .threads = keyed_table_new(sizeof(struct summed_thread), G_MAXUINT, g_free),
    };

    return g_memdup2(&sums, sizeof(sums));
}

void interval_sums_free(struct interval_sums *sums)
{
    g_hash_table_unref(sums->by_key);
    g_ptr_array_unref(sums->all);
    g_ptr_array_unref(sums->memory);
    keyed_table_clear(&sums->threads);
    g_free(sums);
}

static uint32_t if_split(const struct interval_sums *sums, unsigned split, uint32_t id)
{
    return sums->splits & split ? id : 0;
}

static struct sum_key key_of(const struct interval_sums *sums, const struct event *event)
{
    return (struct sum_key){event->type,
                            event->process,
                            event->operation,
                            event->parent,
                            if_split(sums, SPLIT_ORIGIN, event->stack),
                            event->label,
                            .tid = if_split(sums, SPLIT_THREAD, event->tid)};
}

static struct running_sum *sum_at(struct interval_sums *sums, const struct sum_key *key)
{
    struct running_sum *sum = g_hash_table_lookup(sums->by_key, key);

    if (sum)
        return sum;
    sum = g_new0(struct running_sum, 1);
    sum->key = *key;
    memcpy(&sum->event, key, offsetof(struct sum_key, own));
    G_STATIC_ASSERT(offsetof(struct sum_key, tid) == offsetof(struct event, tid));
    g_hash_table_add(sums->by_key, sum);
    g_ptr_array_add(sums->all, sum);
    if (key->type == EVENT_MEMORY)
        g_ptr_array_add(sums->memory, sum);
    return sum;
}

/* Only events that agree in `own` are added together. */
static struct event *sum_of(struct interval_sums *sums, const struct event *event, uint32_t own)
{
    struct sum_key key = key_of(sums, event);

    key.own[0] = own;
    return &sum_at(sums, &key)->event;
}

/* `call` holds what a call and an execution have in common. */
static void add_timed(struct interval_sums *sums, const struct event *event,
                      const struct call_event *call, enum time_source source)
{
    struct sum_key key = key_of(sums, event);

    key.type = EVENT_SUMS;
    key.own[0] = call->flags | source << 24;
    key.own[1] = call->queue;
    key.own[2] = if_split(sums, SPLIT_SHAPE, call->shape);
    key.own[3] = if_split(sums, SPLIT_TAG, call->tags);
    /* The typical call's split is that of the calls of about its length (struct split_bands). */
    key.own[4] = call_has_split(call->flags) ? g_bit_storage(call->duration_ns) : 0;
    struct running_sum *running = sum_at(sums, &key);
    struct sums_event *sum = &running->event.sums;

    sum->total.flags = call->flags;
    sum->total.queue = call->queue;
    sum->shape = key.own[2];
    sum->tags = key.own[3];
    sum->source = source;
    sum->error = call->error;
    sum->total.count++;
    sum->total.bytes += call->work.bytes;
    sum->read_bytes += call->work.read_bytes;
    sum->write_bytes += call->work.write_bytes;
    sum->flops += call->work.flops;
    if (!source && !call_is_timed(call->flags))
        return;
    uint64_t blocked_ns = MIN(call->blocked_ns, call->duration_ns);

    sum->total.self_ns += call->self_ns;
    sum->total.blocked_ns += blocked_ns;
    sum->total.runnable_ns += MIN(call->runnable_ns, call->duration_ns - blocked_ns);
    sums->buckets -= running->times.histogram.used;
    stats_add(&running->times, call->duration_ns);
    sums->buckets += running->times.histogram.used;
}

static void add_execution(struct interval_sums *sums, const struct event *event)
{
    const struct device_event *device = &event->device;

    add_timed(sums, event,
              &(struct call_event){device->duration_ns, .work = device->work,
                                   .flags = device->flags, .shape = device->shape,
                                   .queue = device->queue},
              device->source);
}

/* They are known to have ended between the earliest start and the latest end. */
static void add_bound(struct interval_sums *sums, struct event bound)
{
    bound.label = if_split(sums, SPLIT_SHAPE, bound.label);
    struct event *sum = sum_of(sums, &bound, bound.bound.queue);
    uint64_t end_ns =
        MAX(sum->time_ns + sum->bound.duration_ns, bound.time_ns + bound.bound.duration_ns);

    sum->time_ns = sum->time_ns ? MIN(sum->time_ns, bound.time_ns) : bound.time_ns;
    sum->bound = (struct bound_event){end_ns - sum->time_ns, sum->bound.bytes + bound.bound.bytes,
                                      sum->bound.count + bound.bound.count, bound.bound.queue};
}

/*
 * Samples land all over a function, and each address would take a row. A function without a name
 * keeps its address, by which it may yet get one.
 */
static uint32_t without_innermost_address(struct catalog *catalog, uint32_t id)
{
    const struct stack *stack = catalog_stack(catalog, id);
    struct frame frame = *catalog_frame(catalog, stack->frame);

    if (!frame.address || frame_is_unnamed(&frame))
        return id;
    frame.address = 0;
    return catalog_add_stack(catalog, stack->callers, catalog_add_frame(catalog, &frame)) ?: id;
}

static void add_sample(struct interval_sums *sums, const struct event *event)
{
    struct sum_key key = key_of(sums, event);

    key.stack = event->stack && !sums->keeps_lines
                    ? without_innermost_address(sums->catalog, event->stack)
                    : event->stack;
    struct sample_event *sum = &sum_at(sums, &key)->event.sample;

    sum->period_ns += event->sample.period_ns;
    sum->summed++;
}

static struct summed_thread *thread_of(struct interval_sums *sums, const struct event *event)
{
    return keyed_table_get(&sums->threads, &(struct key){{event->process, event->tid}});
}

static void add_period(struct interval_sums *sums, const struct event *event)
{
    const struct period_event *period = &event->period;
    struct summed_thread *thread = thread_of(sums, event);
    uint32_t flags = (period->flags & ~PERIOD_ENDINGS) | PERIOD_MERGED | PERIOD_SUMMED;
    struct sum_key key = {
        EVENT_PERIOD,     event->process,
        event->operation, event->parent,
        event->stack,     event->label,
        event->tid,       {period->reason, flags, period->split.blocked_ns || period->wakeups}};

    thread->next_ns = thread->latest ? thread->next_ns : event->time_ns;
    thread->latest = sum_at(sums, &key);
    thread->ending = period->flags & PERIOD_ENDINGS;
    struct period_event *sum = &thread->latest->event.period;

    sum->waker_tid = !sum->flags || sum->waker_tid == period->waker_tid ? period->waker_tid : 0;
    sum->flags = flags;
    sum->reason = period->reason;
    split_add(&sum->split, &period->split);
    sum->kernel_ns += period->kernel_ns;
    sum->delay_ns += period->delay_ns;
    sum->wakeups += period->wakeups;
}

static void add_memory_amounts(struct memory_event *sum, const struct memory_event *memory)
{
    *sum = (struct memory_event){sum->allocations + memory->allocations,
                                 sum->allocated_bytes + memory->allocated_bytes,
                                 sum->freed_bytes + memory->freed_bytes, memory->space};
}

static void catch_up_with_peak(const struct interval_sums *sums, struct running_sum *sum)
{
    enum memory_space space = sum->key.own[0];

    if (sum->peaks_seen == sums->levels[space].peaks)
        return;
    sum->peaks_seen = sums->levels[space].peaks;
    add_memory_amounts(&sum->until_peak, &sum->event.memory);
    sum->event.memory = (struct memory_event){.space = space};
}

static void add_memory(struct interval_sums *sums, const struct event *event)
{
    const struct memory_event *memory = &event->memory;
    struct memory_level *level = &sums->levels[memory->space];
    struct sum_key key = key_of(sums, event);

    if (memory->space == MEMORY_HEAP && event->operation && !sums->has_warned_of_peaks) {
        sums->has_warned_of_peaks = true;
        sink_warn(&sums->next, sums->catalog,
                  "with --only-slow the peak of the whole heap is exact, but that of an operation "
                  "may be too low");
    }
    key.stack = 0; /* a block's release has none */
    key.own[0] = memory->space;
    struct running_sum *sum = sum_at(sums, &key);

    sum->event.memory.space = memory->space;
    catch_up_with_peak(sums, sum);
    add_memory_amounts(&sum->event.memory, memory);
    level->below_peak_bytes += memory->freed_bytes;
    level->peaks += memory->allocated_bytes > level->below_peak_bytes;
    level->below_peak_bytes -= MIN(memory->allocated_bytes, level->below_peak_bytes);
}

static void add_cache(struct cache_event *sum, const struct cache_event *cache)
{
    sum->hits += cache->hits;
    sum->misses += cache->misses;
    sum->evictions += cache->evictions;
    sum->counts_evictions |= cache->counts_evictions;
}

/* `diff` tells by their zeros where they came from, so the kinds stay apart. */
static void add_overhead(struct interval_sums *sums, const struct event *event)
{
    const struct overhead_event *overhead = &event->overhead;
    struct overhead_event *sum =
        &sum_of(sums, event, overhead->probes_ns && overhead->elapsed_ns ? 2 : !overhead->probes_ns)
             ->overhead;

    sum->probes_ns += overhead->probes_ns;
    sum->elapsed_ns += overhead->elapsed_ns;
}

/* Without a thread, the model cannot take it for that of a slow span which ends later. */
static void add_counter(struct interval_sums *sums, struct event event)
{
    event.tid = sums->splits & (SPLIT_TAG | SPLIT_ORIGIN) ? 0 : event.tid;
    event.stack = 0;
    int64_t *sum = &sum_of(sums, &event, 0)->counter.amount;

    *sum = (int64_t)((uint64_t)*sum + (uint64_t)event.counter.amount);
}

static void add_limit(struct limit_event *sum, const struct limit_event *limit)
{
    *sum = (struct limit_event){sum->times + limit->times, limit->warning};
}

bool interval_sums_add(struct interval_sums *sums, const struct event *event)
{
    switch (event->type) {
    case EVENT_CALL:
        add_timed(sums, event, &event->call, 0);
        break;
    case EVENT_DEVICE:
        add_execution(sums, event);
        break;
    case EVENT_BOUND:
        add_bound(sums, *event);
        break;
    case EVENT_SAMPLE:
        add_sample(sums, event);
        break;
    case EVENT_PERIOD:
        add_period(sums, event);
        break;
    case EVENT_MEMORY:
        add_memory(sums, event);
        break;
    case EVENT_CACHE:
        add_cache(&sum_of(sums, event, 0)->cache, &event->cache);
        break;
    case EVENT_COUNTER:
        add_counter(sums, *event);
        break;
    case EVENT_PROBE_COST:
        probe_cost_add(&sum_of(sums, event, 0)->probe_cost, &event->probe_cost);
        break;
    case EVENT_OVERHEAD:
        add_overhead(sums, event);
        break;
    case EVENT_LOSS:
        loss_add(&sum_of(sums, event, 0)->loss, &event->loss);
        break;
    case EVENT_LIMIT:
        add_limit(&sum_of(sums, event, event->limit.warning)->limit, &event->limit);
        break;
    default:
        return false;
    }
    return true;
}

unsigned interval_sums_count(const struct interval_sums *sums)
{
    return sums->all->len;
}

uint64_t interval_sums_bytes(const struct interval_sums *sums)
{
    return (uint64_t)ROW_BYTES * (sums->all->len + 1) + BUCKET_BYTES * sums->buckets;
}

static void send_timed(const struct interval_sums *sums, struct running_sum *running,
                       uint64_t span_ns)
{
    const struct stats *times = &running->times;
    struct sums_event *sum = &running->event.sums;
    g_autofree char *histogram = histogram_text(&times->histogram);

    sum->total.total_ns = times->total_ns;
    sum->total.min_ns = times->min_ns;
    sum->total.max_ns = times->max_ns;
    sum->squares_high = (uint64_t)(times->seen_squares >> 64);
    sum->squares_low = (uint64_t)times->seen_squares;
    sum->histogram = histogram;
    sum->span_ns = span_ns;
    sink_send(&sums->next, &running->event);
}

static void lay_period(const struct interval_sums *sums, struct summed_thread *thread,
                       struct event *period)
{
    period->time_ns = thread->next_ns;
    thread->next_ns = period_end_ns(period);
    sink_send(&sums->next, period);
}

static void send_memory(struct interval_sums *sums, bool is_until_peak, bool grows,
                        uint64_t start_ns)
{
    for (guint i = 0; i < sums->memory->len; i++) {
        struct running_sum *sum = sums->memory->pdata[i];
        struct memory_event *memory = is_until_peak ? &sum->until_peak : &sum->event.memory;
        struct event event = sum->event;

        catch_up_with_peak(sums, sum);
        if (!(memory->allocations || memory->allocated_bytes || memory->freed_bytes) ||
            (memory->allocated_bytes > memory->freed_bytes) != grows)
            continue;
        event.time_ns = start_ns;
        event.memory = *memory;
        sink_send(&sums->next, &event);
        *memory = (struct memory_event){.space = memory->space};
    }
}

/* Up to the peak, and then the rest. Sums that shrink go first, so that no higher level is seen. */
void interval_sums_send_memory(struct interval_sums *sums, uint64_t start_ns)
{
    for (int is_until_peak = 1; is_until_peak >= 0; is_until_peak--)
        for (int grows = 0; grows <= 1; grows++)
            send_memory(sums, is_until_peak, grows, start_ns);
    for (int space = 0; space < MEMORY_SPACE_COUNT; space++)
        sums->levels[space].below_peak_bytes = 0;
}

void interval_sums_send(struct interval_sums *sums, uint64_t start_ns, uint64_t end_ns)
{
    interval_sums_send_memory(sums, start_ns);
    for (guint i = 0; i < sums->all->len; i++) {
        struct running_sum *sum = sums->all->pdata[i];
        struct event *event = &sum->event;

        if (event->type == EVENT_BOUND)
            event->bound.duration_ns += event->time_ns - MIN(event->time_ns, start_ns);
        event->time_ns = start_ns;
        if (event->type == EVENT_SUMS)
            send_timed(sums, sum, end_ns - start_ns);
        else if (event->type == EVENT_PERIOD && thread_of(sums, event)->latest != sum)
            lay_period(sums, thread_of(sums, event), event);
        else if (event->type != EVENT_PERIOD && event->type != EVENT_MEMORY)
            sink_send(&sums->next, event);
    }
    for (guint i = 0; i < sums->threads.entries->len; i++) {
        struct summed_thread *thread = sums->threads.entries->pdata[i];

        thread->latest->event.period.flags |= thread->ending;
        lay_period(sums, thread, &thread->latest->event);
    }
    g_hash_table_remove_all(sums->by_key);
    g_ptr_array_set_size(sums->memory, 0);
    g_ptr_array_set_size(sums->all, 0);
    keyed_table_empty(&sums->threads);
    sums->buckets = 0;
}
