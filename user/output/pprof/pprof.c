/*
 * Stacks in the format of pprof, a protocol buffer in gzip. Buffers that follow one another read as
 * one, so each string, location and sample goes out at once, as a small Profile of its own.
 */
#include "output/format.h"

#include "model/plumbing.h"
#include "output/caption.h"
#include "output/pprof/encoder.h"

#include <profile.pb-c.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define DEFAULT_MEMORY_LEVEL 8
#define MOST_LABELS 8

static const struct {
    const char *name;
    const char *unit;
} values[VALUE_COUNT] = {
    [VALUE_CALLS] = {"calls", "count"},
    [VALUE_HOST_TIME] = {"host_time", "nanoseconds"},
    [VALUE_DEVICE_TIME] = {"device_time", "nanoseconds"},
    [VALUE_BYTES] = {"bytes", "bytes"},
    [VALUE_CPU] = {"cpu", "nanoseconds"},
    [VALUE_OFF_CPU] = {"off_cpu", "nanoseconds"},
    [VALUE_WALL] = {"wall", "nanoseconds"},
};

struct pprof_encoder {
    ProtobufCBuffer buffer; /* first: protobuf-c hands it back to append_packed() */
    z_stream gzip;
    FILE *out;
    GHashTable *strings;
    const struct report *report;
    const struct catalog *catalog;
    enum stack_style style;
    GHashTable *locations; /* by struct frame */
    GHashTable *functions; /* by the indexes of name and file */
    uint32_t *mapping_ids; /* by binary */
    enum pprof_value first_value;
    enum pprof_value end_value;
};

static void compress_input(struct pprof_encoder *encoder, int flush)
{
    unsigned char chunk[4096];

    do {
        encoder->gzip.next_out = chunk;
        encoder->gzip.avail_out = sizeof(chunk);
        deflate(&encoder->gzip, flush);
        fwrite(chunk, 1, sizeof(chunk) - encoder->gzip.avail_out, encoder->out);
    } while (encoder->gzip.avail_out == 0);
}

static void append_packed(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    struct pprof_encoder *encoder = (struct pprof_encoder *)buffer;

    encoder->gzip.next_in = bytes;
    encoder->gzip.avail_in = (uInt)size;
    compress_input(encoder, Z_NO_FLUSH);
}

/* Writes a Profile that holds one item of one repeated field. */
#define EMIT(encoder, field, item)                                                                 \
    do {                                                                                           \
        Pprof__Profile part = PPROF__PROFILE__INIT;                                                \
        __typeof__(*part.field) only = (item);                                                     \
                                                                                                   \
        part.n_##field = 1;                                                                        \
        part.field = &only;                                                                        \
        pprof__profile__pack_to_buffer(&part, &(encoder)->buffer);                                 \
    } while (0)

static int64_t string_index(struct pprof_encoder *encoder, const char *text)
{
    gpointer known = NULL;
    guint index = g_hash_table_size(encoder->strings);

    if (g_hash_table_lookup_extended(encoder->strings, text, NULL, &known))
        return GPOINTER_TO_UINT(known);
    g_hash_table_insert(encoder->strings, g_strdup(text), GUINT_TO_POINTER(index));
    EMIT(encoder, strings, (char *)text);
    return index;
}

static guint hash_frame(gconstpointer key)
{
    const struct frame *frame = key;

    return g_str_hash(frame->name) + frame->line + (guint)frame->address;
}

static gboolean frames_equal(gconstpointer left, gconstpointer right)
{
    const struct frame *a = left;
    const struct frame *b = right;

    return a->line == b->line && a->binary == b->binary && a->address == b->address &&
           g_strcmp0(a->source, b->source) == 0 &&
           (a->kind == FRAME_KERNEL) == (b->kind == FRAME_KERNEL) &&
           g_str_equal(a->name, b->name) && g_str_equal(a->file, b->file);
}

static uint64_t function_id(struct pprof_encoder *encoder, const struct frame *frame)
{
    g_autoptr(GString) name = g_string_new(frame->kind == FRAME_KERNEL ? NULL : frame->name);
    Pprof__Function function = PPROF__FUNCTION__INIT;

    if (frame->kind == FRAME_KERNEL)
        frame_append_label(name, frame);
    function.name = string_index(encoder, name->str);
    function.file = string_index(encoder, frame->source ?: frame->file);
    void *key = GSIZE_TO_POINTER(function.file << 32 | function.name);

    function.id = GPOINTER_TO_UINT(g_hash_table_lookup(encoder->functions, key));
    if (!function.id) {
        function.id = g_hash_table_size(encoder->functions) + 1;
        g_hash_table_insert(encoder->functions, key, GUINT_TO_POINTER(function.id));
        EMIT(encoder, functions, &function);
    }
    return function.id;
}

/* `id` is the catalog's, if the frame has an address. Its inlined functions are further lines. */
static uint64_t location_id(struct pprof_encoder *encoder, const struct frame *frame, uint32_t id)
{
    Pprof__Location location = PPROF__LOCATION__INIT;
    struct frame frames[MAX_INLINED_FRAMES + 1];
    Pprof__Line lines[G_N_ELEMENTS(frames)];
    Pprof__Line *pointers[G_N_ELEMENTS(frames)];

    location.id = GPOINTER_TO_UINT(g_hash_table_lookup(encoder->locations, frame));
    if (location.id)
        return location.id;
    location.id = g_hash_table_size(encoder->locations) + 1;
    g_hash_table_insert(encoder->locations, g_memdup2(frame, sizeof(*frame)),
                        GUINT_TO_POINTER(location.id));
    frames[0] = *frame;
    location.mapping_id = encoder->mapping_ids[frame->binary];
    location.address = frame->address;
    location.n_lines =
        frame->binary ? shown_frames(encoder->catalog, id, encoder->style, frames) : 1;
    location.lines = pointers;
    for (size_t at = 0; at < location.n_lines; at++) {
        lines[at] = (Pprof__Line)PPROF__LINE__INIT;
        lines[at].function_id = function_id(encoder, &frames[at]);
        lines[at].number = frames[at].line;
        pointers[location.n_lines - 1 - at] = &lines[at];
    }
    EMIT(encoder, locations, &location);
    return location.id;
}

/* The sample's locations (uint64_t), innermost first. */
static GArray *locations_of(struct pprof_encoder *encoder, const struct report *report,
                            const struct weighted_stack *stack, enum line_kind kind)
{
    const struct catalog *catalog = report->catalog;
    g_autoptr(GArray) scopes = caller_frames(catalog, 0, stack->stack ? 0 : stack->parent);
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    struct frame leaf = {kind == LINE_RUNNABLE ? "[runnable]" : "[no stack]", .file = ""};

    if (stack->operation)
        leaf = operation_frame(report, stack->operation);
    if (stack->operation || (!stack->stack && !scopes->len))
        g_array_append_vals(ids, &(uint64_t){location_id(encoder, &leaf, 0)}, 1);
    bool is_above_marker = leaf.kind == FRAME_MARKER;
    struct plumbing plumbing = plumbing_in(report, stack->stack);

    if (stack->operation)
        is_next_plumbing(&plumbing, &leaf);
    for (uint32_t at = stack->stack; at; at = catalog_stack(catalog, at)->callers) {
        uint32_t id = catalog_stack(catalog, at)->frame;
        const struct frame *frame = catalog_frame(catalog, id);
        struct frame plain[MAX_INLINED_FRAMES + 1];

        if (is_next_plumbing(&plumbing, frame) && catalog_stack(catalog, at)->callers)
            continue;
        /* What is inlined at that address may be the marker's own code, or lie inside it. */
        if (is_above_marker && frame->binary && catalog_source_of(catalog, id)) {
            shown_frames(catalog, id, SHOW_LATER_NAMES, plain);
            frame = &plain[0];
        }
        g_array_append_vals(ids, &(uint64_t){location_id(encoder, frame, id)}, 1);
        is_above_marker = frame->kind == FRAME_MARKER;
    }
    for (guint i = scopes->len; i-- > 0;) {
        uint64_t id = location_id(encoder, &g_array_index(scopes, struct frame, i), 0);

        g_array_append_val(ids, id);
    }
    return ids;
}

static void emit_mapping(struct pprof_encoder *encoder, uint32_t id)
{
    const struct binary *binary = catalog_binary(encoder->catalog, id);
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;

    mapping.id = encoder->mapping_ids[id];
    mapping.start = binary->code_address;
    mapping.limit = binary->code_address + binary->code_bytes;
    mapping.file_offset = binary->code_offset;
    mapping.file = string_index(encoder, binary->path);
    mapping.build_id = string_index(encoder, binary->build_id);
    mapping.has_functions = true; /* or pprof would look for the file, unasked */
    EMIT(encoder, mappings, &mapping);
}

/*
 * Each file lies at its own addresses. pprof takes the first that is no library for the program,
 * and Parca refuses ids that do not count up.
 */
static void emit_mappings(struct pprof_encoder *encoder)
{
    uint32_t count = catalog_size(encoder->catalog, TABLE_BINARIES);
    uint32_t emitted = 0;

    encoder->mapping_ids = g_new0(uint32_t, count + 1);
    for (int wants_library = 0; wants_library <= 1; wants_library++) {
        for (uint32_t id = 1; id <= count; id++) {
            if (!!strstr(catalog_binary(encoder->catalog, id)->path, ".so") != wants_library)
                continue;
            encoder->mapping_ids[id] = ++emitted;
            emit_mapping(encoder, id);
        }
    }
}

struct sample_labels {
    Pprof__Label labels[MOST_LABELS];
    Pprof__Label *pointers[MOST_LABELS];
    size_t count;
};

/* A NULL text adds none. */
static void add_label(struct pprof_encoder *encoder, struct sample_labels *all, const char *key,
                      const char *text)
{
    Pprof__Label *label = &all->labels[all->count];

    if (!text)
        return;
    *label = (Pprof__Label)PPROF__LABEL__INIT;
    label->key = string_index(encoder, key);
    label->text = string_index(encoder, text);
    all->pointers[all->count++] = label;
}

static void label_sample(struct pprof_encoder *encoder, struct sample_labels *labels,
                         const struct report *report, const struct weighted_stack *stack,
                         enum line_kind kind)
{
    const struct catalog *catalog = report->catalog;
    g_autofree char *thread =
        stack->tid ? g_strdup_printf("%s (%u)", stack->thread ?: "thread", stack->tid) : NULL;

    add_label(encoder, labels, "process",
              stack->process ? catalog_process(catalog, stack->process)->name : "");
    add_label(encoder, labels, "thread", thread);
    if (stack->operation &&
        report_probe_weight(report, catalog_operation(catalog, stack->operation)))
        add_label(encoder, labels, "mostly_probe_cost", "true");
    if (kind == LINE_HOST && stack->cpu_ns && encoder->end_value > VALUE_OFF_CPU)
        add_label(encoder, labels, "state", "running");
    if (kind != LINE_HOST)
        add_label(encoder, labels, "state", kind == LINE_BLOCKED ? "blocked" : "runnable");
    if (kind == LINE_BLOCKED)
        add_label(encoder, labels, "reason", wait_reason_name(stack->reason));
    add_label(encoder, labels, "idle", stack->is_idle ? "true" : NULL);
}

/* LINE_HOST stands for all but the time off the CPU. False if they are all 0. */
static bool fill_values(int64_t *figures, const struct weighted_stack *stack, enum line_kind kind)
{
    int64_t any = 0;

    if (kind == LINE_HOST) {
        figures[VALUE_CALLS] = (int64_t)stack->calls;
        figures[VALUE_HOST_TIME] = (int64_t)stack->self_ns;
        figures[VALUE_DEVICE_TIME] = (int64_t)stack->device_ns;
        figures[VALUE_BYTES] = (int64_t)stack->bytes;
        figures[VALUE_CPU] = figures[VALUE_WALL] = (int64_t)stack->cpu_ns;
    } else {
        figures[VALUE_OFF_CPU] = figures[VALUE_WALL] =
            (int64_t)(kind == LINE_BLOCKED ? stack->blocked_ns : stack->runnable_ns);
    }
    for (enum pprof_value value = 0; value < VALUE_COUNT; value++)
        any |= figures[value];
    return any;
}

static void emit_sample(struct pprof_encoder *encoder, const struct report *report,
                        const struct weighted_stack *stack, enum line_kind kind)
{
    int64_t figures[VALUE_COUNT] = {0};

    if (!fill_values(figures, stack, kind))
        return;
    g_autoptr(GArray) ids = locations_of(encoder, report, stack, kind);
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    struct sample_labels labels = {.count = 0};

    label_sample(encoder, &labels, report, stack, kind);
    sample.n_labels = labels.count;
    sample.labels = labels.pointers;
    sample.n_location_ids = ids->len;
    sample.location_ids = (uint64_t *)ids->data;
    sample.n_values = encoder->end_value - encoder->first_value;
    sample.values = figures + encoder->first_value;
    EMIT(encoder, samples, &sample);
}

static Pprof__Unit unit_of(struct pprof_encoder *encoder, enum pprof_value value)
{
    Pprof__Unit unit = PPROF__UNIT__INIT;

    unit.name = string_index(encoder, values[value].name);
    unit.unit = string_index(encoder, values[value].unit);
    return unit;
}

static void emit_header(struct pprof_encoder *encoder, const struct pprof_head *head)
{
    Pprof__Profile header = PPROF__PROFILE__INIT;

    string_index(encoder, "");
    for (enum pprof_value value = head->first; value < head->end; value++) {
        Pprof__Unit type = unit_of(encoder, value);

        EMIT(encoder, sample_types, &type);
    }
    for (char *const *note = head->notes; *note; note++)
        EMIT(encoder, comments, string_index(encoder, *note));
    Pprof__Unit period_type = unit_of(encoder, VALUE_CPU);

    header.period_type = head->period_ns ? &period_type : NULL;
    header.period = (int64_t)head->period_ns;
    header.start_ns = (int64_t)encoder->report->wall_clock_ns;
    header.duration_ns = (int64_t)encoder->report->duration_ns;
    header.default_sample_type = string_index(encoder, values[head->shown].name);
    pprof__profile__pack_to_buffer(&header, &encoder->buffer);
}

struct pprof_encoder *pprof_begin(FILE *out, const struct report *report,
                                  const struct pprof_head *head, GError **error)
{
    struct pprof_encoder *encoder = g_new0(struct pprof_encoder, 1);

    if (deflateInit2(&encoder->gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                     DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
        g_free(encoder);
        fail(error, "cannot compress the profile: out of memory");
        return NULL;
    }
    encoder->buffer.append = append_packed;
    encoder->out = out;
    encoder->strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    encoder->report = report;
    encoder->catalog = report->catalog;
    encoder->style = stack_style_of(&report->options) | SHOW_LINES;
    encoder->locations = g_hash_table_new_full(hash_frame, frames_equal, g_free, NULL);
    encoder->functions = g_hash_table_new(NULL, NULL);
    encoder->first_value = head->first;
    encoder->end_value = head->end;
    emit_header(encoder, head);
    emit_mappings(encoder);
    return encoder;
}

void pprof_add(struct pprof_encoder *encoder, const struct weighted_stack *stack)
{
    emit_sample(encoder, encoder->report, stack, LINE_HOST);
    emit_sample(encoder, encoder->report, stack, LINE_BLOCKED);
    emit_sample(encoder, encoder->report, stack, LINE_RUNNABLE);
}

void pprof_end(struct pprof_encoder *encoder)
{
    compress_input(encoder, Z_FINISH);
    deflateEnd(&encoder->gzip);
    g_hash_table_unref(encoder->strings);
    g_hash_table_unref(encoder->locations);
    g_hash_table_unref(encoder->functions);
    g_free(encoder->mapping_ids);
    g_free(encoder);
}

bool write_pprof(FILE *out, const struct report *report, const struct write_options *options,
                 GError **error)
{
    static const enum pprof_value value_of[] = {
        [WEIGHT_TIME] = VALUE_HOST_TIME, [WEIGHT_CALLS] = VALUE_CALLS,
        [WEIGHT_BYTES] = VALUE_BYTES,    [WEIGHT_CPU] = VALUE_CPU,
        [WEIGHT_WAIT] = VALUE_OFF_CPU,   [WEIGHT_WALL] = VALUE_WALL,
    };
    enum weight weight = options->weight;
    g_auto(GStrv) notes = caption_notes_for(report, weight);
    enum weight shown =
        flames_choose_weight(report, flames_why_empty(report, weight) ? WEIGHT_DEFAULT : weight);
    struct pprof_head head = {VALUE_CALLS, report->threads->len ? VALUE_COUNT : VALUE_OFF_CPU,
                              value_of[shown], .notes = notes};
    struct pprof_encoder *encoder = pprof_begin(out, report, &head, error);

    if (!encoder)
        return false;
    for (guint i = 0; i < report->exact_stacks->len; i++)
        pprof_add(encoder, &g_array_index(report->exact_stacks, struct weighted_stack, i));
    pprof_end(encoder);
    return true;
}
