/* Writes the timeline in columns of small numbers, and leaves out columns that are all 0. */
#include "output/timeline/timeline.h"

#include "event/contribution.h"
#include "output/timeline/names.h"

/* X(its word on the page, its value for `slice`). `before` is the slice that started before it. */
#define SLICE_COLUMNS(X)                                                                           \
    X(after_ns, slice->start_ns - before->start_ns)                                                \
    X(duration_ns, slice->duration_ns)                                                             \
    X(not_own_ns, slice->duration_ns - slice->own_ns)                                              \
    X(track, slice->track)                                                                         \
    X(kind, slice->kind)                                                                           \
    X(name, slice->name)                                                                           \
    X(stack, slice->stack)                                                                         \
    X(label, slice->label)                                                                         \
    X(shape, slice->shape)                                                                         \
    X(error, slice->error)                                                                         \
    X(bytes, slice->bytes)                                                                         \
    X(traits, traits_of(slice))                                                                    \
    X(runnable_ns, slice->kind == SLICE_CALL ? slice->runnable_ns : 0)                             \
    X(blocked_ns, slice->kind == SLICE_CALL ? slice->blocked_ns : 0)                               \
    X(launcher, slice->kind == SLICE_EXECUTION ? slice->launcher : 0)                              \
    X(queued_ns, slice->kind == SLICE_EXECUTION && slice->launcher                                 \
                     ? slice->start_ns - slice->enqueued_ns                                        \
                     : 0)

/* X(its word on the page, whether a call has it, whether a wait does), from the lowest bit up. */
#define SLICE_TRAITS(X)                                                                            \
    X(split, call_has_split(flags), false)                                                         \
    X(borrowed, call_has_sampled_stack(flags), flags &PERIOD_SAMPLED_STACK)                        \
    X(unfinished, call_is_unfinished(flags), flags &PERIOD_STILL_BLOCKED)                          \
    X(blocking, flags &CALL_BLOCKING, false)                                                       \
    X(untimed, call_is_untimed(flags), false)                                                      \
    X(resumed, call_is_resumed(flags), false)                                                      \
    X(began_earlier, slice->began_earlier, false)                                                  \
    X(interrupted, false, flags &PERIOD_BY_INTERRUPT)

static uint32_t traits_of(const struct slice *slice)
{
#define TRAIT_VALUE(word, of_call, of_wait) (slice->kind == SLICE_BLOCKED ? (of_wait) : (of_call)),
    uint32_t flags = slice->flags;
    const bool has[] = {SLICE_TRAITS(TRAIT_VALUE)};
    uint32_t traits = 0;

    for (size_t bit = 0; bit < G_N_ELEMENTS(has); bit++)
        traits |= (uint32_t)has[bit] << bit;
    return traits;
}

static void write_column(struct json *json, const char *key, const int64_t *values, guint count)
{
    while (count && !values[count - 1])
        count--;
    json_array(json, key);
    for (guint i = 0; i < count; i++)
        json_integer(json, NULL, values[i]);
    json_array_end(json);
}

static bool names_operation(enum slice_kind kind)
{
    return kind <= SLICE_EXECUTION || kind >= SLICE_SUMMED_CALLS;
}

static const struct timeline_track *track_numbered(const struct timeline *timeline, guint number)
{
    return timeline->tracks.entries->pdata[number - 1];
}

static bool share_gap(const struct slice *one, const struct slice *other)
{
    return other->kind == SLICE_IDLE && one->track == other->track &&
           one->start_ns == other->start_ns;
}

/*
 * Turns the parts of one gap, which lie side by side, into the causes that a report would list, and
 * returns how many parts there were. A device that the report does not explain gets no causes here.
 */
static guint add_gap(GArray *slices, struct timeline_names *names, const struct slice *first,
                     guint most)
{
    const struct timeline_track *track = track_numbered(names->timeline, first->track);
    g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(struct idle_part));
    struct slice slice = {first->start_ns, first->duration_ns, first->duration_ns,
                          .track = first->track, .kind = SLICE_IDLE};

    for (const struct slice *part = first; parts->len < most && share_gap(first, part); part++)
        g_array_append_vals(parts, &(struct idle_part){part->cause, part->name, part->own_ns}, 1);
    if (!g_array_index(names->report->devices, struct device_use, track->device).idle) {
        g_array_append_val(slices, slice);
        return parts->len;
    }
    g_autoptr(GArray) causes = idle_causes_of_gap(track->causes, (struct idle_part *)parts->data,
                                                  parts->len, names->report);

    for (guint i = 0; i < causes->len; i++) {
        const struct idle_cause *cause = &g_array_index(causes, struct idle_cause, i);

        slice.own_ns = cause->total_ns;
        slice.name = timeline_cause(names, cause);
        g_array_append_val(slices, slice);
    }
    return parts->len;
}

static int longest_slice_first(const void *left, const void *right)
{
    return DESCENDING(((const struct slice *)left)->duration_ns,
                      ((const struct slice *)right)->duration_ns);
}

static int earliest_slice_first(const void *left, const void *right)
{
    return DESCENDING(((const struct slice *)right)->start_ns,
                      ((const struct slice *)left)->start_ns);
}

/* With the page's numbers for names; by start, and a call before those inside it. */
static GArray *slices_for_page(struct timeline_names *names)
{
    const struct slices *from = &names->timeline->slices;
    GArray *slices = g_array_sized_new(FALSE, FALSE, sizeof(struct slice), from->count);

    for (guint i = 0; i < from->count;) {
        if (from->kept[i].kind == SLICE_IDLE)
            i += add_gap(slices, names, &from->kept[i], from->count - i);
        else
            g_array_append_vals(slices, &from->kept[i++], 1);
    }
    /* The longest get their tags first. Both sorts keep the order of equals. */
    g_array_sort(slices, longest_slice_first);
    for (guint i = 0; i < slices->len; i++) {
        struct slice *slice = &g_array_index(slices, struct slice, i);

        if (names_operation(slice->kind))
            slice->name = timeline_operation(names, slice->name);
        slice->stack = timeline_stack(names, slice->stack, true);
        slice->label = timeline_label(names, slice->label);
        slice->shape = timeline_label(names, slice->shape);
    }
    g_array_sort(slices, earliest_slice_first);
    return slices;
}

static void write_slices(struct json *json, struct timeline_names *names)
{
#define COLUMN_GETTER(word, value)                                                                 \
    for (guint i = 0; i < slices->len; i++) {                                                      \
        const struct slice *slice = &g_array_index(slices, struct slice, i);                       \
        G_GNUC_UNUSED const struct slice *before = i ? slice - 1 : &none;                          \
                                                                                                   \
        values[i] = (int64_t)(value);                                                              \
    }                                                                                              \
    write_column(json, #word, values, slices->len);
    static const struct slice none;
    g_autoptr(GArray) slices = slices_for_page(names);
    g_autofree int64_t *values = g_new(int64_t, slices->len);

    json_count(json, "slice_count", slices->len);
    json_object(json, "slices");
    SLICE_COLUMNS(COLUMN_GETTER)
    json_object_end(json);
}

static int earliest_cell_first(const void *left, const void *right)
{
    return DESCENDING((*(struct cell *const *)right)->key.parts[CELL_INTERVAL],
                      (*(struct cell *const *)left)->key.parts[CELL_INTERVAL]);
}

static void write_cells(struct json *json, const char *key, const struct cells *cells,
                        struct timeline_names *names)
{
    static const char *const words[] = {"after", "track", "kind", "name", "ns", "count"};
    guint count = cells->table.entries->len;
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    g_autofree int64_t *values = g_new(int64_t, G_N_ELEMENTS(words) * count);
    uint32_t before = 0;

    g_ptr_array_extend(sorted, cells->table.entries, NULL, NULL);
    g_ptr_array_sort(sorted, earliest_cell_first);
    for (guint i = 0; i < count; i++) {
        const struct cell *cell = sorted->pdata[i];
        const uint32_t *parts = cell->key.parts;
        uint32_t name = parts[CELL_NAME];

        if (cells == &names->timeline->slices.by_stack)
            name = timeline_stack(names, name, false);
        else if (names_operation(parts[CELL_KIND]))
            name = timeline_operation(names, name);
        const uint64_t row[] = {parts[CELL_INTERVAL] - before,
                                parts[CELL_TRACK],
                                parts[CELL_KIND],
                                name,
                                cell->ns,
                                cell->count};

        for (size_t column = 0; column < G_N_ELEMENTS(row); column++)
            values[column * count + i] = (int64_t)row[column];
        before = parts[CELL_INTERVAL];
    }
    json_object(json, key);
    json_count(json, "interval_ns", UINT64_C(1) << cells->shift);
    json_count(json, "size", count);
    for (size_t column = 0; count && column < G_N_ELEMENTS(words); column++)
        write_column(json, words[column], values + column * count, count);
    json_object_end(json);
}

static void write_track(struct json *json, const struct timeline_track *track,
                        const struct report *report)
{
    static const char *const kinds[] = {
        [TRACK_THREAD] = "thread", [TRACK_QUEUE] = "queue", [TRACK_DEVICE] = "device"};

    json_object(json, NULL);
    json_text(json, "kind", kinds[track->kind]);
    json_bool(json, "is_shared", track->is_shared);
    if (track->process) {
        json_count(json, "pid", catalog_process(report->catalog, track->process)->pid);
        json_text(json, "process", catalog_process(report->catalog, track->process)->name);
        json_text(json, "host", catalog_process(report->catalog, track->process)->host);
    }
    if (track->kind == TRACK_THREAD) {
        json_count(json, "tid", track->id);
        json_text(json, "name", track->thread_name);
    } else if (!track->is_shared) {
        json_count(json, "device", track->device);
    }
    if (track->kind == TRACK_QUEUE && track->id)
        json_text(json, "name", catalog_queue(report->catalog, track->id)->name);
    if (track->kind == TRACK_DEVICE && !track->is_shared)
        json_text(json, "doubt",
                  g_array_index(report->devices, struct device_use, track->device).gap);
    json_object_end(json);
}

static void write_stretches(struct json *json, const struct timeline *timeline)
{
    json_array(json, "stretches");
    for (guint i = 0; i < timeline->slices.stretches->len; i++) {
        const struct whole_stretch *stretch =
            &g_array_index(timeline->slices.stretches, struct whole_stretch, i);

        json_object(json, NULL);
        json_count(json, "from_ns", MIN(stretch->from_ns, timeline->end_ns));
        json_count(json, "to_ns", MIN(stretch->to_ns, timeline->end_ns));
        json_text(json, "why", notable_kind_words(stretch->kind));
        json_object_end(json);
    }
    json_array_end(json);
}

static void write_words(struct json *json)
{
#define KIND_TEXT(name, number, word) json_text(json, NULL, word);
#define TRAIT_TEXT(word, ...) json_text(json, NULL, #word);
    json_array(json, "kinds");
    SLICE_KINDS(KIND_TEXT)
    json_array_end(json);
    json_array(json, "traits");
    SLICE_TRAITS(TRAIT_TEXT)
    json_array_end(json);
}

void timeline_json(struct json *json, const char *key, const struct timeline *timeline,
                   const struct report *report)
{
    if (!json_object_if(json, key, timeline))
        return;
    struct timeline_names names = timeline_names_new(timeline, report);

    json_count(json, "end_ns", timeline->end_ns);
    json_count(json, "threshold_ns", timeline->slices.threshold_ns);
    json_count(json, "quick_ns", timeline->quick_ns);
    write_words(json);
    json_array(json, "tracks");
    json_null(json, NULL);
    for (guint number = 1; number <= timeline->tracks.entries->len; number++)
        write_track(json, track_numbered(timeline, number), report);
    json_array_end(json);
    write_slices(json, &names);
    write_cells(json, "overview", &timeline->slices.overview, &names);
    write_cells(json, "by_stack", &timeline->slices.by_stack, &names);
    write_cells(json, "notices", &timeline->notices, &names);
    write_stretches(json, timeline);
    timeline_names_json(json, &names);
    json_object_end(json);
    timeline_names_clear(&names);
}
