#include "model/report.h"

#include "base/clock.h"
#include "base/text.h"
#include "model/counters.h"

#define ROWS_NAMED 5U

void origin_clear(struct origin *origin)
{
    g_free(origin->operator_name);
    g_free(origin->caller);
}

static void clear_origin_use(void *item)
{
    struct origin_use *use = item;

    origin_clear(&use->origin);
    g_free(use->title);
}

void row_clear(struct row *row)
{
    origin_clear(&row->origin);
    g_free(row->title);
    g_free(row->device_name);
    stats_clear(&row->host);
    stats_clear(&row->device);
    stats_clear(&row->queued);
    counters_free(row->counters);
    if (row->samples)
        g_array_unref(row->samples);
}

static void free_row(void *row)
{
    row_clear(row);
    g_free(row);
}

static void clear_device(void *item)
{
    struct device_use *device = item;

    g_free(device->name);
    g_free(device->peak);
    g_free(device->verdict);
    g_clear_pointer(&device->idle, g_array_unref);
}

static void clear_idle_cause(void *cause)
{
    g_free(((struct idle_cause *)cause)->words);
}

static void clear_node(void *node)
{
    counters_free(((struct tree_node *)node)->counters);
}

static void clear_hot_function(void *function)
{
    g_free(((struct hot_function *)function)->pattern);
}

static void clear_finding(void *finding)
{
    g_free(((struct finding *)finding)->text);
}

static void clear_limit(void *limit)
{
    g_free(((struct passed_limit *)limit)->warning);
}

static void clear_wait(void *wait)
{
    g_free(((struct wait *)wait)->woken_by);
}

static void clear_explanation(void *explanation)
{
    g_array_unref(((struct explanation *)explanation)->waits);
    g_array_unref(((struct explanation *)explanation)->samples);
}

void explanation_release(struct explanation *explanation)
{
    if (explanation)
        g_rc_box_release_full(explanation, clear_explanation);
}

static void clear_slow_call(void *call)
{
    explanation_release(((struct single_call *)call)->explanation);
}

static GArray *array_of(size_t element_size, GDestroyNotify clear)
{
    GArray *array = g_array_new(FALSE, FALSE, element_size);

    g_array_set_clear_func(array, clear);
    return array;
}

GArray *wait_array_new(void)
{
    return array_of(sizeof(struct wait), clear_wait);
}

GArray *idle_cause_array_new(void)
{
    return array_of(sizeof(struct idle_cause), clear_idle_cause);
}

struct report *report_new(const struct catalog *catalog, const struct model_options *options)
{
    struct report report = {
        .catalog = catalog,
        .options = *options,
        .processes = array_of(sizeof(uint32_t), NULL),
        .rows = g_ptr_array_new_with_free_func(free_row),
        .variant_titles = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .probe_weights = g_hash_table_new(NULL, NULL),
        .partialities = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .summary.bottlenecks = g_ptr_array_new(),
        .intervals = array_of(sizeof(struct interval), NULL),
        .devices = array_of(sizeof(struct device_use), clear_device),
        .caches = array_of(sizeof(struct cache), NULL),
        .counters = array_of(sizeof(struct counter), NULL),
        .tree = array_of(sizeof(struct tree_node), clear_node),
        .stacks = array_of(sizeof(struct weighted_stack), NULL),
        .exact_stacks = array_of(sizeof(struct weighted_stack), NULL),
        .hot_functions = array_of(sizeof(struct hot_function), clear_hot_function),
        .hot_python = array_of(sizeof(struct hot_function), clear_hot_function),
        .hot_lines = array_of(sizeof(struct hot_function), clear_hot_function),
        .hot_kernel = array_of(sizeof(struct hot_function), clear_hot_function),
        .hot_totals = array_of(sizeof(struct hot_function), clear_hot_function),
        .operators = array_of(sizeof(struct origin_use), clear_origin_use),
        .callers = array_of(sizeof(struct origin_use), clear_origin_use),
        .threads = array_of(sizeof(struct thread_use), NULL),
        .waits = wait_array_new(),
        .slowest_calls = array_of(sizeof(struct single_call), clear_slow_call),
        .recent_calls = array_of(sizeof(struct single_call), NULL),
        .findings = array_of(sizeof(struct finding), clear_finding),
        .limits = array_of(sizeof(struct passed_limit), clear_limit),
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };

    return g_memdup2(&report, sizeof(report));
}

void report_free(struct report *report)
{
    if (!report)
        return;
    GArray *arrays[] = {
        report->processes,     report->intervals,    report->devices,    report->caches,
        report->counters,      report->tree,         report->stacks,     report->hot_functions,
        report->slowest_calls, report->recent_calls, report->findings,   report->hot_python,
        report->limits,        report->hot_kernel,   report->hot_totals, report->threads,
        report->waits,         report->operators,    report->callers,    report->hot_lines,
        report->exact_stacks,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    g_ptr_array_unref(report->rows);
    g_hash_table_unref(report->variant_titles);
    g_hash_table_unref(report->probe_weights);
    g_hash_table_unref(report->partialities);
    g_free(report->answer.headline);
    g_free(report->answer.text);
    g_ptr_array_unref(report->warnings);
    g_ptr_array_unref(report->summary.bottlenecks);
    stats_clear(&report->summary.all);
    g_free(report);
}

void report_warn(struct report *report, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_ptr_array_add(report->warnings, g_strdup_vprintf(format, args));
    va_end(args);
}

void report_limit_named(struct report *report, const char *name, const char *warning,
                        uint64_t times)
{
    GArray *limits = report->limits;
    guint at = 0;

    if (!times)
        return;
    while (at < limits->len &&
           !g_str_equal(g_array_index(limits, struct passed_limit, at).name, name))
        at++;
    if (at == limits->len)
        g_array_append_vals(limits, &(struct passed_limit){name, 0, g_strdup(warning)}, 1);
    g_array_index(limits, struct passed_limit, at).times += times;
}

void report_limit(struct report *report, const struct limit *limit, uint64_t times)
{
    g_autofree char *warning = limit_warning(limit);

    report_limit_named(report, limit->name, warning, times);
}

void loss_add(struct loss_event *sum, const struct loss_event *loss)
{
    sum->events += loss->events;
    sum->uncounted += loss->uncounted;
    sum->stacks += loss->stacks;
    sum->cut_stacks += loss->cut_stacks;
    sum->names += loss->names;
}

const struct stats *row_stats(const struct row *row)
{
    return row->device.count ? &row->device : &row->host;
}

bool row_stats_are_probes(const struct row *row)
{
    return !row->device.count && row->probe_weight == PROBES_FILL_TOTAL;
}

uint64_t row_time_ns(const struct row *row)
{
    return MAX(row->host.total_ns, row->device.total_ns);
}

const char *report_operation_title(const struct report *report, const struct operation *operation)
{
    return g_hash_table_lookup(report->variant_titles, operation) ?: operation->name;
}

enum probe_weight report_probe_weight(const struct report *report,
                                      const struct operation *operation)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(report->probe_weights, operation));
}

const char *probe_weight_words(enum probe_weight weight)
{
    static const char *const words[] = {NULL, "self time " MOSTLY_PROBES, MOSTLY_PROBES};

    return words[weight];
}

void list_text(GString *list, const char *separator, const char *text)
{
    g_string_append_printf(list, "%s%s", list->len ? separator : "", text);
}

void list_count(GString *list, const char *separator, uint64_t count, const char *what)
{
    g_autofree char *digits = text_count(count);
    g_autofree char *text = g_strconcat(digits, " ", what, NULL);

    if (count)
        list_text(list, separator, text);
}

static void list_loss(GString *list, uint64_t count, const char *one, const char *many,
                      const char *fate)
{
    g_autofree char *what = g_strconcat(count == 1 ? one : many, " ", fate, NULL);

    list_count(list, "; ", count, what);
}

char *report_losses(const struct report *report)
{
    GString *list = g_string_new(NULL);

    list_loss(list, report->lost.events, "call lost its", "calls lost their",
              "detail (counts and totals are exact; percentiles, stacks and the timeline are "
              "incomplete)");
    list_loss(list, report->lost_executions, "device time lost its", "device times lost their",
              "detail (counts and totals are exact; percentiles, the device's busy time and the "
              "timeline are incomplete)");
    list_loss(list, report->lost.uncounted, "event was", "events were", "lost and not counted");
    list_loss(list, report->lost.names, "event lost", "events lost",
              "a name or the place in the call tree");
    list_loss(list, report->lost.stacks, "stack was", "stacks were", "lost");
    list_loss(list, report->lost.cut_stacks, "stack was", "stacks were", "cut short");
    list_loss(list, report->dropped_operations, "operation is", "operations are",
              "partial (without probes for some of the run, in which any calls count as their "
              "callers' self time)");
    return g_string_free(list, !list->len);
}

static void list_probed(GString *list, const struct report *report, enum probe_weight weight,
                        const char *time)
{
    g_autoptr(GString) names = g_string_new(NULL);
    guint count = 0;

    for (guint i = 0; i < report->rows->len; i++) {
        const struct row *row = report->rows->pdata[i];

        if (row->probe_weight == weight && ++count <= ROWS_NAMED)
            list_text(names, ", ", row->title);
    }
    if (count > ROWS_NAMED)
        list_count(names, " and ", count - ROWS_NAMED, "more");
    if (count)
        g_string_append_printf(list, "%sthe %s of %s is " MOSTLY_PROBES, list->len ? "; " : "",
                               time, names->str);
}

char *report_probe_note(const struct report *report)
{
    GString *list = g_string_new(NULL);

    list_probed(list, report, PROBES_FILL_TOTAL, "host time");
    list_probed(list, report, PROBES_FILL_SELF, "self time");
    return g_string_free(list, !list->len);
}

char *report_estimates(const struct report *report)
{
    const struct operation *first = NULL;
    bool has_others = false;
    bool has_waits = false;

    for (guint i = 0; i < report->rows->len; i++) {
        const struct row *row = report->rows->pdata[i];

        if (!row->has_sampled_stacks)
            continue;
        first = first ?: row->operation;
        has_others |= row->operation != first;
    }
    for (guint i = 0; i < report->waits->len; i++)
        has_waits |= g_array_index(report->waits, struct wait, i).is_estimate;
    if (!first)
        return has_waits
                   ? g_strdup(
                         "the stacks of some waits were sampled, as the threads blocked too often: "
                         "their callers' shares are estimates; counts and times are exact")
                   : NULL;
    return g_strdup_printf(
        "the stacks of %s%s%s were sampled, as calls came too fast: the callers' "
        "shares and the places in the call tree are estimates; counts, bytes "
        "and times are exact%s",
        report_operation_title(report, first), has_others ? " and other operations" : "",
        has_waits ? " and of some waits" : "",
        report->options.splits & SPLIT_ORIGIN
            ? " for each operation as a whole, but not for its rows by operator or caller"
            : "");
}

GStrv report_notes(const struct report *report)
{
    char *notes[] = {report_losses(report), report_estimates(report), report_probe_note(report)};
    GStrv present = g_new0(char *, G_N_ELEMENTS(notes) + 1);

    for (size_t i = 0; i < G_N_ELEMENTS(notes); i++)
        present[g_strv_length(present)] = notes[i];
    return present;
}

char *report_timestamp(const struct report *report)
{
    g_autoptr(GDateTime) time =
        g_date_time_new_from_unix_utc((gint64)(report->wall_clock_ns / NS_PER_S));

    return g_date_time_format_iso8601(time);
}

const char *time_source_name(enum time_source source)
{
    static const char *const names[] = ENUM_ARRAY(TIME_SOURCES);

    return names[source];
}

char *report_time_of_day(const struct report *report, int64_t since_start_ns)
{
    uint64_t ns = report->wall_clock_ns + (uint64_t)since_start_ns;
    g_autoptr(GDateTime) second = g_date_time_new_from_unix_utc((gint64)(ns / NS_PER_S));
    g_autofree char *text = g_date_time_format(second, "%Y-%m-%dT%H:%M:%S");

    return g_strdup_printf("%s.%06uZ", text, (unsigned)(ns % NS_PER_S / NS_PER_US));
}
