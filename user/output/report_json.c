/* The JSON report. Its fields are a promise to users' scripts, and the manual lists them. */
#include "output/format.h"

#include "model/plumbing.h"
#include "model/slow_calls.h"
#include "output/evidence.h"

#define SCHEMA 1

struct report_writing {
    struct json *json;
    const struct report *report;
    unsigned splits;
    bool is_for_page;
};

static void write_value(struct json *json, const char *key, struct column_value value)
{
    if (value.type == IS_TEXT)
        json_text(json, key, value.text);
    else if (value.type == IS_FLAG)
        json_bool(json, key, value.whole);
    else if (value.type == IS_WHOLE)
        json_count(json, key, value.whole);
    else
        json_number(json, key, value.number);
}

static bool is_wanted(const struct report_writing *out, const struct column *column)
{
    return (!column->only || (column->only == IN_VIEWS && out->is_for_page)) &&
           (!column->splits || (column->splits & out->splits));
}

/* Writes the item's columns into the object that is open. */
static void write_members(const struct report_writing *out, enum table table, const void *item)
{
    bool is_in_group = false;

    for (const struct column *column = columns; column->key; column++) {
        if (is_in_group && !*column->group) {
            json_object_end(out->json);
            is_in_group = false;
        }
        if (column->table != table || !is_wanted(out, column) || (*column->group && !is_in_group))
            continue;
        struct column_value value = column->get(out->report, item);

        if (column->unit == UNIT_GROUP)
            is_in_group = json_object_if(out->json, column->name, value.whole);
        else if (value.type != NOT_MEASURED || !(column->is_optional || column->only))
            write_value(out->json, column->name, value);
    }
    if (is_in_group)
        json_object_end(out->json);
}

static void write_item(const struct report_writing *out, const char *key, enum table table,
                       const void *item)
{
    json_object(out->json, key);
    write_members(out, table, item);
    json_object_end(out->json);
}

static void write_items(const struct report_writing *out, const char *key, enum table table,
                        GArray *items)
{
    json_array(out->json, key);
    for (size_t i = 0; i < items->len; i++)
        write_item(out, NULL, table, items->data + i * g_array_get_element_size(items));
    json_array_end(out->json);
}

void stats_json(struct json *json, const char *key, const struct stats *stats)
{
    write_item(&(struct report_writing){.json = json}, key, TABLE_stats, stats);
}

static void write_counters(struct json *json, const GArray *counters)
{
    json_object(json, "counters");
    for (guint i = 0; i < counters->len; i++) {
        const struct counter *counter = &g_array_index(counters, struct counter, i);

        json_integer(json, counter->name, counter->amount);
    }
    json_object_end(json);
}

static void write_stack(struct json *json, const char *key, const struct report *report,
                        uint32_t stack, uint32_t parent)
{
    g_autoptr(GArray) frames =
        without_plumbing(report, caller_frames(report->catalog, stack, parent));
    g_autoptr(GString) label = g_string_new(NULL);

    json_array(json, key);
    for (guint i = 0; i < frames->len; i++) {
        frame_append_label(g_string_truncate(label, 0), &g_array_index(frames, struct frame, i));
        json_text(json, NULL, label->str);
    }
    json_array_end(json);
}

/* `stack_at` is the offset of an item's stack. */
static void write_with_stacks(const struct report_writing *out, const char *key, enum table table,
                              GArray *items, size_t stack_at)
{
    if (!items) {
        json_null(out->json, key);
        return;
    }
    json_array(out->json, key);
    for (size_t i = 0; i < items->len; i++) {
        const char *item = items->data + i * g_array_get_element_size(items);

        json_object(out->json, NULL);
        write_members(out, table, item);
        write_stack(out->json, "stack", out->report, G_STRUCT_MEMBER(uint32_t, item, stack_at), 0);
        json_object_end(out->json);
    }
    json_array_end(out->json);
}

static void write_waits(const struct report_writing *out, GArray *waits)
{
    write_with_stacks(out, "waits", TABLE_wait, waits, offsetof(struct wait, stack));
}

static void write_explanation(const struct report_writing *out, const struct single_call *call)
{
    const struct explanation *explanation = call->explanation;
    g_autofree char *time = report_time_of_day(out->report, call->start_ns);
    g_autofree char *difference = call_difference(call);

    json_text(out->json, "time", time);
    write_waits(out, explanation ? explanation->waits : NULL);
    write_with_stacks(out, "cpu_stacks", TABLE_sampled_stack,
                      explanation ? explanation->samples : NULL,
                      offsetof(struct sampled_stack, stack));
    if (explanation)
        json_bool(out->json, "lacks_start", explanation->lacks_start);
    if (difference)
        write_item(out, "typical", TABLE_time_split, &call->typical);
    else
        json_null(out->json, "typical");
    json_text(out->json, "difference", difference);
}

static void write_threads(const struct report_writing *out)
{
    const struct report *report = out->report;

    if (report->threads->len) {
        write_item(out, "split", TABLE_thread_use, &report->all_threads);
        write_items(out, "threads", TABLE_thread_use, report->threads);
    } else {
        json_null(out->json, "split");
        json_null(out->json, "threads");
    }
    write_waits(out, report->threads->len ? report->waits : NULL);
}

/* A call that stands outside its row gets its name and its stack. */
static void write_calls(const struct report_writing *out, const char *key, const GArray *calls,
                        bool stand_alone)
{
    const struct catalog *catalog = out->report->catalog;

    json_array(out->json, key);
    for (guint i = 0; i < calls->len; i++) {
        const struct single_call *call = &g_array_index(calls, struct single_call, i);

        json_object(out->json, NULL);
        if (stand_alone)
            write_members(out, TABLE_operation, catalog_operation(catalog, call->operation));
        write_members(out, TABLE_single_call, call);
        if (stand_alone && call->has_sampled_stack)
            write_stack(out->json, "stack", out->report, 0, 0);
        if (stand_alone)
            write_stack(out->json, call->has_sampled_stack ? "sampled_stack" : "stack", out->report,
                        call->stack, call->parent);
        if (calls == out->report->slowest_calls)
            write_explanation(out, call);
        json_object_end(out->json);
    }
    json_array_end(out->json);
}

static void write_rows(const struct report_writing *out)
{
    json_array(out->json, "operations");
    for (guint i = 0; i < out->report->rows->len; i++) {
        const struct row *row = out->report->rows->pdata[i];

        json_object(out->json, NULL);
        write_members(out, TABLE_row, row);
        write_counters(out->json, row->counters);
        write_calls(out, "samples", row->samples, false);
        json_object_end(out->json);
    }
    json_array_end(out->json);
}

static void write_processes(struct json *json, const struct report *report)
{
    json_array(json, "processes");
    for (guint i = 0; i < report->processes->len; i++) {
        const struct process *process =
            catalog_process(report->catalog, g_array_index(report->processes, uint32_t, i));

        json_object(json, NULL);
        json_count(json, "pid", process->pid);
        json_text(json, "name", process->name);
        json_text(json, "host", process->host);
        json_text(json, "container", process->container[0] ? process->container : NULL);
        json_text(json, "unit", process->unit[0] ? process->unit : NULL);
        json_object_end(json);
    }
    json_array_end(json);
}

static void write_summary(struct json *json, const struct report *report)
{
    const struct summary *summary = &report->summary;

    json_object(json, "summary");
    json_bool(json, "partial", report->dropped_operations);
    json_count(json, "total_operations", summary->total_operations);
    json_number(json, "ops_per_second", summary->ops_per_second);
    json_count(json, "slow_operations", summary->slow_operations);
    json_text(json, "slowest", summary->slowest ? summary->slowest->operation->name : NULL);
    json_text(json, "fastest", summary->fastest ? summary->fastest->operation->name : NULL);
    json_array(json, "bottlenecks");
    for (guint i = 0; i < summary->bottlenecks->len; i++)
        json_text(json, NULL, ((struct row *)summary->bottlenecks->pdata[i])->operation->name);
    json_array_end(json);
    stats_json(json, "all", &summary->all);
    json_object_end(json);
}

static void write_bandwidth(const struct report_writing *out)
{
    const struct bandwidth *bandwidth = out->report->bandwidth;

    json_object(out->json, "bandwidth");
    for (enum direction direction = DIRECTION_H2D; direction < DIRECTION_COUNT; direction++)
        write_item(out, direction_name(direction), TABLE_bandwidth, &bandwidth[direction]);
    write_item(out, "total", TABLE_bandwidth, &bandwidth[DIRECTION_NONE]);
    json_object_end(out->json);
}

static void write_idle_causes(const struct report_writing *out, const GArray *causes)
{
    if (!causes) {
        json_null(out->json, "idle");
        return;
    }
    json_array(out->json, "idle");
    for (guint i = 0; i < causes->len; i++) {
        const struct idle_cause *cause = &g_array_index(causes, struct idle_cause, i);

        json_object(out->json, NULL);
        write_members(out, TABLE_idle_cause, cause);
        write_stack(out->json, "stack", out->report, cause->stack, cause->parent);
        json_object_end(out->json);
    }
    json_array_end(out->json);
}

static void write_devices(const struct report_writing *out)
{
    json_array(out->json, "devices");
    for (guint i = 0; i < out->report->devices->len; i++) {
        const struct device_use *device =
            &g_array_index(out->report->devices, struct device_use, i);

        json_object(out->json, NULL);
        write_members(out, TABLE_device_use, device);
        write_idle_causes(out, device->idle);
        json_object_end(out->json);
    }
    json_array_end(out->json);
}

static void write_memory(const struct report_writing *out, const char *key, enum memory_space space)
{
    if (out->report->memory[space].is_measured)
        write_item(out, key, TABLE_memory_use, &out->report->memory[space]);
    else
        json_null(out->json, key);
}

/* The tree is written flat, since JSON readers limit nesting and a target's recursion does not. */
static void write_tree(const struct report_writing *out)
{
    json_array(out->json, "call_tree");
    for (guint i = 0; i < out->report->tree->len; i++) {
        const struct tree_node *node = &g_array_index(out->report->tree, struct tree_node, i);

        json_object(out->json, NULL);
        write_members(out, TABLE_operation, node->operation);
        write_members(out, TABLE_tree_node, node);
        write_counters(out->json, node->counters);
        json_object_end(out->json);
    }
    json_array_end(out->json);
}

static void write_cpu(const struct report_writing *out)
{
    if (!json_object_if(out->json, "cpu", out->report->cpu_samples))
        return;
    json_count(out->json, "samples", out->report->cpu_samples);
    json_count(out->json, "sampled_ns", out->report->sampled_ns);
    write_items(out, "functions", TABLE_hot_function, out->report->hot_functions);
    write_items(out, "python_functions", TABLE_hot_function, out->report->hot_python);
    write_items(out, "python_lines", TABLE_hot_function, out->report->hot_lines);
    write_items(out, "kernel_functions", TABLE_hot_function, out->report->hot_kernel);
    write_items(out, "by_total", TABLE_hot_function, out->report->hot_totals);
    json_object_end(out->json);
}

static void write_evidence(struct json *json, const char *key, const struct report *report,
                           const void *item)
{
    g_autofree char *pointer = evidence_pointer(report, item);

    json_text(json, key, pointer);
}

static void write_remarks(struct json *json, const struct report *report)
{
    json_object(json, "answer");
    json_text(json, "headline", report->answer.headline);
    json_text(json, "text", report->answer.text);
    write_evidence(json, "evidence", report, report->answer.evidence);
    json_object_end(json);
    json_array(json, "findings");
    for (guint i = 0; i < report->findings->len; i++)
        json_text(json, NULL, g_array_index(report->findings, struct finding, i).text);
    json_array_end(json);
    json_array(json, "finding_topics");
    for (guint i = 0; i < report->findings->len; i++)
        json_text(json, NULL, g_array_index(report->findings, struct finding, i).topic);
    json_array_end(json);
    json_array(json, "finding_savings_ns");
    for (guint i = 0; i < report->findings->len; i++) {
        uint64_t saving_ns = g_array_index(report->findings, struct finding, i).saving_ns;

        json_count_if(json, NULL, saving_ns, saving_ns);
    }
    json_array_end(json);
    json_array(json, "finding_evidence");
    for (guint i = 0; i < report->findings->len; i++)
        write_evidence(json, NULL, report,
                       g_array_index(report->findings, struct finding, i).evidence);
    json_array_end(json);
    json_texts(json, "warnings", (char **)report->warnings->pdata, report->warnings->len);
    json_object(json, "limits");
    for (guint i = 0; i < report->limits->len; i++) {
        const struct passed_limit *limit = &g_array_index(report->limits, struct passed_limit, i);

        json_count(json, limit->name, limit->times);
    }
    json_object_end(json);
    json_bool(json, "unseen_work", report->has_unseen_work);
    json_object(json, "lost");
    json_count(json, "events", report->lost.events);
    json_count(json, "device_times", report->lost_executions);
    json_count(json, "stacks", report->lost.stacks);
    json_count(json, "uncounted", report->lost.uncounted);
    json_count(json, "cut_stacks", report->lost.cut_stacks);
    json_count(json, "names", report->lost.names);
    json_object_end(json);
}

void report_json(struct json *json, const char *key, const struct report *report, bool is_for_page)
{
    const struct report_writing *out =
        &(struct report_writing){json, report, report->options.splits, is_for_page};
    g_autofree char *timestamp = report_timestamp(report);

    json_object(json, key);
    json_count(json, "schema", SCHEMA);
    json_text(json, "timestamp", timestamp);
    json_count(json, "duration_ns", report->duration_ns);
    json_count_if(json, "watched_ns", report->watched_ns, report->watched_ns);
    json_count(json, "paused_ns", report->paused_ns);
    json_number(json, "overhead", report->overhead);
    json_number(json, "probe_per_call_ns", report->probe_per_call_ns);
    write_processes(json, report);
    write_rows(out);
    write_summary(json, report);
    write_bandwidth(out);
    write_devices(out);
    json_object(json, "memory");
    write_memory(out, "device", MEMORY_DEVICE);
    write_memory(out, "heap", MEMORY_HEAP);
    json_object_end(json);
    write_items(out, "caches", TABLE_cache, report->caches);
    write_counters(json, report->counters);
    write_tree(out);
    write_cpu(out);
    if (out->splits & SPLIT_OPERATOR)
        write_items(out, "operators", TABLE_origin_use, report->operators);
    if (out->splits & SPLIT_CALLER)
        write_items(out, "callers", TABLE_origin_use, report->callers);
    write_threads(out);
    write_calls(out, "slowest_calls", report->slowest_calls, true);
    write_calls(out, "recent_calls", report->recent_calls, true);
    write_remarks(json, report);
    json_object_end(json);
}

bool write_json(FILE *out, const struct report *report,
                G_GNUC_UNUSED const struct write_options *options, G_GNUC_UNUSED GError **error)
{
    struct json *json = json_new(out, JSON_INDENTED);

    report_json(json, NULL, report, false);
    json_free(json);
    return true;
}
