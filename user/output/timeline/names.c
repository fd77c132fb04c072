#include "output/timeline/names.h"

#include "model/frames.h"
#include "model/plumbing.h"
#include "model/shown.h"

#define LABEL_BYTES (1U << 20)

struct numbered {
    struct key key;
    uint32_t number;
};

struct numbered_cause {
    struct numbered numbered;
    struct idle_cause cause;
    const struct flame_box *frames;
};

static void free_cause(void *entry)
{
    g_free(((struct numbered_cause *)entry)->cause.words);
    g_free(entry);
}

struct timeline_names timeline_names_new(const struct timeline *timeline,
                                         const struct report *report)
{
    struct timeline_names names = {
        .timeline = timeline,
        .report = report,
        .shown_indexes = report_shown_indexes(report),
        .operations = keyed_table_new(sizeof(struct numbered), G_MAXUINT, g_free),
        .labels = keyed_table_new(sizeof(struct numbered), G_MAXUINT, g_free),
        .causes = keyed_table_new(sizeof(struct numbered_cause), G_MAXUINT, free_cause),
        .frames = flame_tree_new(),
        .stacks = g_ptr_array_new(),
    };

    g_ptr_array_set_size(names.stacks, (gint)report->stacks->len);
    return names;
}

void timeline_names_clear(struct timeline_names *names)
{
    g_free(names->shown_indexes);
    keyed_table_clear(&names->operations);
    keyed_table_clear(&names->labels);
    keyed_table_clear(&names->causes);
    flame_tree_free(names->frames);
    g_ptr_array_unref(names->stacks);
}

static void *numbered_entry(struct keyed_table *table, struct key key)
{
    struct numbered *entry = keyed_table_get_always(table, &key);

    entry->number = entry->number ?: table->entries->len;
    return entry;
}

static uint32_t number_of(struct keyed_table *table, uint32_t id)
{
    return ((struct numbered *)numbered_entry(table, (struct key){{id}}))->number;
}

static uint32_t id_at(const struct keyed_table *table, guint index)
{
    return ((const struct key *)table->entries->pdata[index])->parts[0];
}

uint32_t timeline_operation(struct timeline_names *names, uint32_t operation)
{
    return operation ? number_of(&names->operations, operation) : 0;
}

uint32_t timeline_label(struct timeline_names *names, uint32_t label)
{
    if (!label)
        return 0;
    if (!keyed_table_find(&names->labels, &(struct key){{label}})) {
        if (names->label_bytes >= LABEL_BYTES)
            return 1;
        names->label_bytes += strlen(catalog_label(names->report->catalog, label));
    }
    return 1 + number_of(&names->labels, label);
}

/* Of a stack's frames, the page names it by the innermost of the highest kind. */
static enum flame_kind telling_kind(const struct frame *frame)
{
    if (frame->kind == FRAME_PYTHON)
        return FLAME_PYTHON;
    return frame->kind == FRAME_NATIVE && !is_in_c_library(frame) && !frame_is_unnamed(frame)
               ? FLAME_NATIVE
               : FLAME_PLAIN;
}

static struct flame_box *frames_of(struct timeline_names *names, uint32_t stack, uint32_t parent)
{
    g_autoptr(GArray) frames = telling_frames(names->report->catalog, stack, parent);
    g_autoptr(GString) label = g_string_new(NULL);
    struct flame_box *box = flame_tree_root(names->frames);

    for (guint i = 0; i < frames->len; i++) {
        const struct frame *frame = &g_array_index(frames, struct frame, i);

        frame_append_label(g_string_truncate(label, 0), frame);
        box = flame_tree_child(names->frames, box, label->str, telling_kind(frame));
    }
    return box;
}

uint32_t timeline_cause(struct timeline_names *names, const struct idle_cause *cause)
{
    struct numbered_cause *entry = numbered_entry(
        &names->causes,
        (struct key){{g_str_hash(cause->words), (uint32_t)strlen(cause->words), cause->kind,
                      cause->stack, cause->parent, cause->is_estimate}});

    if (!entry->frames) {
        entry->cause = *cause;
        entry->cause.words = g_strdup(cause->words);
        entry->frames = frames_of(names, cause->stack, cause->parent);
    }
    return entry->numbered.number;
}

uint32_t timeline_stack(struct timeline_names *names, uint32_t stack, bool with_frames)
{
    if (!stack)
        return 0;
    uint32_t index = names->shown_indexes[timeline_stack_index(names->timeline, stack)];
    const struct weighted_stack *shown =
        &g_array_index(names->report->stacks, struct weighted_stack, index);

    if (with_frames && !names->stacks->pdata[index])
        names->stacks->pdata[index] = frames_of(names, shown->stack, shown->parent);
    return index + 1;
}

/* Its rows, as indexes: --by may give it several. */
static void write_operation(struct json *json, const struct report *report, uint32_t id,
                            const GArray *rows)
{
    const struct operation *operation = catalog_operation(report->catalog, id);
    const struct row *first = rows ? report->rows->pdata[g_array_index(rows, guint, 0)] : NULL;
    bool has_device_time = false;

    for (guint i = 0; rows && i < rows->len; i++)
        has_device_time |=
            ((struct row *)report->rows->pdata[g_array_index(rows, guint, i)])->device.count > 0;
    json_object(json, NULL);
    json_text(json, "title", report_operation_title(report, operation));
    json_text(json, "kind", operation_kind_name(operation->kind));
    json_count_if(json, "row", rows && rows->len == 1, rows ? g_array_index(rows, guint, 0) : 0);
    if (first && first->partial)
        json_bool(json, "is_partial", true);
    if (first && first->is_asynchronous && !has_device_time)
        json_bool(json, "is_only_queued", true);
    if (report_probe_weight(report, operation))
        json_text(json, "probes", probe_weight_words(report_probe_weight(report, operation)));
    json_object_end(json);
}

static void write_operations(struct json *json, const struct timeline_names *names)
{
    const struct report *report = names->report;
    g_autoptr(GHashTable) rows = g_hash_table_new_full(NULL, NULL, NULL, (void *)g_array_unref);

    for (guint i = 0; i < report->rows->len; i++) {
        void *id = GUINT_TO_POINTER(((struct row *)report->rows->pdata[i])->operation_id);

        if (!g_hash_table_contains(rows, id))
            g_hash_table_insert(rows, id, g_array_new(FALSE, FALSE, sizeof(guint)));
        g_array_append_val(g_hash_table_lookup(rows, id), i);
    }
    json_array(json, "operations");
    json_null(json, NULL);
    for (guint i = 0; i < names->operations.entries->len; i++) {
        uint32_t id = id_at(&names->operations, i);

        write_operation(json, report, id, g_hash_table_lookup(rows, GUINT_TO_POINTER(id)));
    }
    json_array_end(json);
}

static void write_causes(struct json *json, const struct keyed_table *causes)
{
    json_array(json, "causes");
    json_null(json, NULL);
    for (guint i = 0; i < causes->entries->len; i++) {
        const struct numbered_cause *entry = causes->entries->pdata[i];

        json_object(json, NULL);
        json_text(json, "words", entry->cause.words);
        json_text(json, "kind", idle_kind_name(entry->cause.kind));
        json_text(json, "bound", device_bound_name(idle_cause_bound(&entry->cause)));
        json_count(json, "frames", entry->frames->index);
        json_bool(json, "is_estimate", entry->cause.is_estimate);
        json_object_end(json);
    }
    json_array_end(json);
}

/* The stacks share their callers, as a tree whose root stands for no frame. */
static void write_frames(struct json *json, struct flame_tree *frames)
{
    const GPtrArray *labels = flame_tree_labels(frames);
    const struct flame_box *root = flame_tree_root(frames);

    json_object(json, "frames");
    json_array(json, "names");
    for (guint i = 0; i < labels->len; i++)
        json_text(json, NULL, ((const struct flame_label *)labels->pdata[i])->name);
    json_array_end(json);
    json_array(json, "ranks");
    for (guint i = 0; i < labels->len; i++)
        json_count(json, NULL, ((const struct flame_label *)labels->pdata[i])->kind);
    json_array_end(json);
    json_array(json, "labels");
    for (const struct flame_box *box = root; box; box = flame_box_next(box, true))
        json_count(json, NULL, box->label->index);
    json_array_end(json);
    json_array(json, "steps_to_caller");
    for (const struct flame_box *box = root; box; box = flame_box_next(box, true))
        json_count(json, NULL, box->parent ? box->index - box->parent->index : 0);
    json_array_end(json);
    json_object_end(json);
}

static void write_fixed_words(struct json *json)
{
#define REASON_TEXT(name, ...) json_text(json, NULL, wait_reason_words(name));
#define IDLE_TEXT(name, word, bound, ...) json_text(json, NULL, device_bound_name(bound));
    json_array(json, "wait_reasons");
    WAIT_REASONS(REASON_TEXT)
    json_array_end(json);
    json_array(json, "idle_bounds");
    IDLE_KINDS(IDLE_TEXT)
    json_array_end(json);
}

void timeline_names_json(struct json *json, struct timeline_names *names)
{
    flame_tree_sort(names->frames);
    write_operations(json, names);
    write_causes(json, &names->causes);
    write_frames(json, names->frames);
    write_fixed_words(json);
    json_array(json, "labels");
    json_null(json, NULL);
    json_text(json, NULL, "[left out of the page]");
    for (guint i = 0; i < names->labels.entries->len; i++)
        json_text(json, NULL, catalog_label(names->report->catalog, id_at(&names->labels, i)));
    json_array_end(json);
    json_array(json, "stack_frames");
    for (guint i = 0; i < names->stacks->len; i++) {
        const struct flame_box *box = names->stacks->pdata[i];

        json_count(json, NULL, box ? box->index : 0);
    }
    json_array_end(json);
}
