#include "diff/items.h"

#include "event/period.h"
#include "model/frames.h"
#include "model/origins.h"
#include "model/work.h"

#include <math.h>

#define WAIT_FRAMES 2U

struct collection {
    const struct report *report;
    GPtrArray *items;
    GHashTable *by_key;
};

static void item_free(void *self)
{
    struct item *item = self;

    g_free(item->key);
    g_free(item->title);
    stats_clear(&item->times[TIMING_HOST]);
    stats_clear(&item->times[TIMING_DEVICE]);
    g_ptr_array_unref(item->rows);
    g_free(item);
}

static struct item *item_new(enum subject subject, const char *name, const char *title)
{
    struct item item = {subject, g_strdup_printf("%d %s", subject, name), g_strdup(title),
                        .is_idle = subject == SUBJECT_WAIT, .rows = g_ptr_array_new()};

    return g_memdup2(&item, sizeof(item));
}

/* Finds or adds. */
static struct item *item_for(struct collection *collection, enum subject subject, const char *name,
                             const char *title)
{
    struct item *item = item_new(subject, name, title);
    struct item *known = g_hash_table_lookup(collection->by_key, item->key);

    if (known) {
        item_free(item);
        return known;
    }
    g_ptr_array_add(collection->items, item);
    g_hash_table_insert(collection->by_key, item->key, item);
    return item;
}

static void list_part(GString *parts, const char *text)
{
    if (text)
        list_text(parts, ", ", text);
}

static void list_owner(GString *parts, const struct report *report, uint32_t process,
                       const char *thread)
{
    if (process && report->options.splits & SPLIT_PROCESS)
        list_part(parts, catalog_process(report->catalog, process)->name);
    if (report->options.splits & SPLIT_THREAD)
        list_part(parts, thread ?: "thread");
}

static char *with_parts(const char *name, const GString *parts)
{
    return parts->len ? g_strdup_printf("%s [%s]", name, parts->str) : g_strdup(name);
}

/* "train (run.py:12)" becomes "train (run.py)", since any edit above it moves a line. */
static void drop_line(char *text)
{
    char *colon = strrchr(text, ':');

    if (colon && g_str_equal(colon + 1 + strspn(colon + 1, G_CSET_DIGITS), ")"))
        memcpy(colon, ")", sizeof(")"));
}

static char *split_title(const struct report *report, const struct row *row)
{
    g_autoptr(GString) parts = g_string_new(direction_name(row->operation->direction));
    g_autofree char *origin = origin_title(&row->origin);

    if (origin)
        drop_line(origin);
    list_part(parts, row->device_name);
    if (row->is_remainder)
        list_part(parts, "other");
    else
        list_owner(parts, report, row->process_id, row->thread);
    list_part(parts, row->shape);
    list_part(parts, row->tags);
    list_part(parts, origin);
    return with_parts(row->operation->name, parts);
}

static double gbps_of(const GPtrArray *rows)
{
    double bytes = 0;
    double ns = 0;

    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = rows->pdata[i];

        if (isnan(row->rates.gbps))
            continue;
        bytes += row->rates.gbps * (double)row_stats(row)->total_ns;
        ns += (double)row_stats(row)->total_ns;
    }
    return ratio(bytes, ns);
}

static void add_operations(struct collection *collection)
{
    const struct report *report = collection->report;

    for (guint i = 0; i < report->rows->len; i++) {
        struct row *row = report->rows->pdata[i];
        g_autofree char *split = report->options.splits ? split_title(report, row) : NULL;
        g_autofree char *name = g_strdup_printf("%u %s", row->operation_id, split ?: "");
        struct item *item = item_for(collection, SUBJECT_OPERATION, name, split ?: row->title);

        g_ptr_array_add(item->rows, row);
        /* The commands of a CUDA graph have no calls. */
        item->count += MAX(row->count, row->device.count);
        stats_merge(&item->times[TIMING_HOST], &row->host);
        stats_merge(&item->times[TIMING_DEVICE], &row->device);
        item->self_ns += row->self_ns;
        item->runnable_ns +=
            row->split_count < row->host.count ? NAN : (double)row->split.runnable_ns;
        item->is_partial |= row->partial;
        item->had_late_probes |= row->had_late_probes;
        item->is_mostly_probes |= row->probe_weight == PROBES_FILL_TOTAL;
    }
    for (guint i = 0; i < collection->items->len; i++) {
        struct item *item = collection->items->pdata[i];

        item->gbps = gbps_of(item->rows);
    }
}

/* Code without a symbol is named by its address, which the next build moves. */
static void append_function(GString *text, const struct frame *frame)
{
    const char *slash = strrchr(frame->file, '/');

    if (frame->kind == FRAME_PYTHON)
        g_string_append_printf(text, "%s (%s)", frame->name, slash ? slash + 1 : frame->file);
    else if (frame_is_unnamed(frame))
        g_string_append_printf(text, "[unnamed code in %s]", frame->file);
    else
        g_string_append(text, frame->name);
}

/* The innermost Python function, or else the innermost outside Linux; NULL if there is neither. */
static const struct frame *running_function(const struct catalog *catalog, uint32_t stack)
{
    const struct frame *native = NULL;

    for (; stack; stack = catalog_stack(catalog, stack)->callers) {
        const struct frame *frame = catalog_frame(catalog, catalog_stack(catalog, stack)->frame);

        if (frame->kind == FRAME_PYTHON)
            return frame;
        if (frame->kind == FRAME_NATIVE && !native)
            native = frame;
    }
    return native;
}

static void add_time(struct item *item, uint64_t count, uint64_t ns)
{
    item->count += count;
    item->times[TIMING_HOST].total_ns += ns;
}

static void add_samples(struct collection *collection)
{
    const struct report *report = collection->report;
    struct item *all = item_for(collection, SUBJECT_CPU, "", "all samples");

    all->is_sum = true;
    for (guint i = 0; i < report->stacks->len; i++) {
        const struct weighted_stack *stack =
            &g_array_index(report->stacks, struct weighted_stack, i);

        if (!stack->samples)
            continue;
        const struct frame *frame = running_function(report->catalog, stack->stack);
        g_autoptr(GString) name = g_string_new(frame ? NULL : "[no stack]");
        g_autoptr(GString) parts = g_string_new(NULL);

        if (frame)
            append_function(name, frame);
        list_owner(parts, report, stack->process, stack->thread);
        g_autofree char *title = with_parts(name->str, parts);

        add_time(item_for(collection, SUBJECT_CPU, title, title), stack->samples, stack->cpu_ns);
        add_time(all, stack->samples, stack->cpu_ns);
    }
}

static void add_waits(struct collection *collection)
{
    const struct report *report = collection->report;

    for (guint i = 0; i < report->waits->len; i++) {
        const struct wait *wait = &g_array_index(report->waits, struct wait, i);
        g_autoptr(GArray) frames = telling_frames(report->catalog, wait->stack, 0);
        g_autoptr(GString) name = g_string_new(wait_reason_words(wait->reason));
        g_autoptr(GString) parts = g_string_new(NULL);

        for (guint shown = 0; shown < MIN(frames->len, WAIT_FRAMES); shown++) {
            g_string_append(name, shown ? " ← " : " in ");
            append_function(name, &g_array_index(frames, struct frame, frames->len - 1 - shown));
        }
        list_owner(parts, report, wait->process, wait->thread);
        g_autofree char *title = with_parts(name->str, parts);
        struct item *item = item_for(collection, SUBJECT_WAIT, title, title);

        /* A stop is no doing of the program: the tool itself holds a command as it starts. */
        item->is_idle &= wait->is_idle || wait->reason == WAIT_STOPPED;
        add_time(item, wait->count, wait->total_ns);
    }
}

GPtrArray *items_of(struct diff_run *run)
{
    g_autoptr(GHashTable) by_key = g_hash_table_new(g_str_hash, g_str_equal);
    struct collection collection = {diff_run_report(run), g_ptr_array_new_with_free_func(item_free),
                                    by_key};

    add_operations(&collection);
    if (subject_is_measured(SUBJECT_CPU, collection.report))
        add_samples(&collection);
    add_waits(&collection);
    return collection.items;
}

void items_add_sum_of_waits(GPtrArray *items, GHashTable *left_out)
{
    struct item *all = item_new(SUBJECT_WAIT, "", "all waits");

    all->is_sum = true;
    all->is_idle = false;
    for (guint i = 0; i < items->len; i++) {
        const struct item *item = items->pdata[i];

        if (item->subject == SUBJECT_WAIT && !g_hash_table_contains(left_out, item->key))
            add_time(all, item->count, item->times[TIMING_HOST].total_ns);
    }
    g_ptr_array_add(items, all);
}

bool subject_is_measured(enum subject subject, const struct report *report)
{
    /* --wall samples too, so with it no samples are no time on a CPU. */
    return subject == SUBJECT_OPERATION || report->threads->len ||
           (subject == SUBJECT_CPU && report->cpu_samples);
}

struct stretch item_part(const struct item *item, struct diff_run *run, enum timing timing,
                         unsigned part)
{
    struct stretch sum = {0};

    for (guint i = 0; i < item->rows->len; i++) {
        struct stretch own = series_part(diff_run_series(run, item->rows->pdata[i], timing), part);

        stretch_merge(&sum, &own);
        stats_clear(&own.times);
    }
    return sum;
}

double item_best_ns(const struct item *item, struct diff_run *run, enum timing timing)
{
    double best_ns = NAN;

    for (guint i = 0; i < item->rows->len; i++)
        best_ns = fmin(best_ns, series_best_ns(diff_run_series(run, item->rows->pdata[i], timing)));
    return best_ns;
}
