/*
 * Text is interned first, so that an entry's bytes, pointers included, are its identity. Each
 * table is then an array of fixed-size entries with an index over those bytes.
 */
#include "event/catalog.h"

#include "base/text.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAX_LABELS 65536
#define MAX_THREAD_NAMES 65536
#define MAX_WARNINGS 1000
#define MAX_OPERATIONS 65536
#define MAX_PROCESSES 65536
#define MAX_BINARIES 16384
#define MAX_FRAMES 262144
#define MAX_SOURCES 1048576
#define MAX_STACKS 2097152
#define MAX_PATHS 262144
#define MAX_QUEUES 16384
#define MAX_TEXT_BYTES (64U << 20)
#define ENTRIES_PER_BLOCK 1024U
#define DERIVED_ID (1U << 30)
#define NOTE_KEYS 8

struct catalog_store {
    GPtrArray *blocks; /* so that entries never move */
    uint32_t *index;   /* ids by hash, open addressing; at most half full */
    uint32_t index_size;
    uint32_t size;
};

enum {
    DERIVED_FRAMES = TABLE_COUNT,
    DERIVED_STACKS,
    STORE_COUNT,
};

/* Each store has the quota of its own number. These kinds of label have theirs apart. */
enum {
    QUOTA_THREAD_NAMES = STORE_COUNT,
    QUOTA_WARNINGS,
    QUOTA_UNLIMITED,
    QUOTA_COUNT,
};

struct catalog {
    struct catalog_store tables[STORE_COUNT];
    GHashTable *texts;
    struct {
        uint32_t entries;
        size_t text_bytes;
    } used[QUOTA_COUNT];
    GArray *limits;
    GArray *source_of; /* by frame */
    GArray *stack_notes[NOTE_KEYS];
};

static const size_t entry_sizes[STORE_COUNT] = {
    [TABLE_LABELS] = sizeof(const char *),      [TABLE_OPERATIONS] = sizeof(struct operation),
    [TABLE_PROCESSES] = sizeof(struct process), [TABLE_FRAMES] = sizeof(struct frame),
    [TABLE_STACKS] = sizeof(struct stack),      [TABLE_PATHS] = sizeof(struct path),
    [TABLE_QUEUES] = sizeof(struct queue),      [TABLE_BINARIES] = sizeof(struct binary),
    [TABLE_SOURCES] = sizeof(struct source),    [DERIVED_FRAMES] = sizeof(struct frame),
    [DERIVED_STACKS] = sizeof(struct stack),
};

static const struct limit quotas[QUOTA_UNLIMITED] = {
    [TABLE_LABELS] = {"labels", MAX_LABELS, "names of counters, caches, shapes and devices",
                      "later ones are counted together as [other]"},
    [TABLE_OPERATIONS] = {"operations", MAX_OPERATIONS, "different operations",
                          "later ones are counted together as [other]"},
    [TABLE_PROCESSES] = {"run-processes", MAX_PROCESSES, "processes in the run",
                         "later ones are counted together by name under pid 0, and their live and "
                         "peak memory may be too low"},
    [TABLE_FRAMES] = {"frames", MAX_FRAMES, "different stack frames",
                      "later ones are shown as [other]"},
    [TABLE_STACKS] = {"stack-levels", MAX_STACKS, "different beginnings of stacks",
                      "new stacks are lost, or lack their scopes"},
    [TABLE_PATHS] = {"nestings", MAX_PATHS, "different nestings of traced operations",
                     "what happens inside later ones is shown as outside any"},
    [TABLE_QUEUES] = {"queues", MAX_QUEUES, "device queues in the run",
                      "later ones, and devices that only they use, are shown as [other]"},
    [TABLE_BINARIES] = {"binaries", MAX_BINARIES, "programs and libraries in stacks",
                        "frames in later ones have no address, line or inlined functions"},
    [TABLE_SOURCES] = {"sources", MAX_SOURCES, "lines and inlined calls",
                       "later frames have no line or inlined functions"},
    [DERIVED_FRAMES] = {"shown-frames", MAX_FRAMES, "different frames in the report",
                        "later ones are shown as [other]"},
    [DERIVED_STACKS] = {"shown-levels", MAX_STACKS, "different beginnings of stacks in the report",
                        "later ones have no lines or inlined functions"},
    [QUOTA_THREAD_NAMES] = {"thread-names", MAX_THREAD_NAMES, "different names of threads",
                            "later ones are shown as [other]"},
    [QUOTA_WARNINGS] = {"warnings", MAX_WARNINGS, "different warnings",
                        "later ones are left out, except those about limits"},
};

static const struct limit text_quota = {"name-bytes", MAX_TEXT_BYTES, "bytes of names of one kind",
                                        "later ones are counted together as [other]"};

static const struct limit addresses_quota = {
    "addresses", MAX_FRAMES / 2, "different frames, or eight times as many beginnings of stacks",
    "later ones have no address, line or inlined functions"};

struct catalog *catalog_new(void)
{
    struct catalog *catalog = g_new0(struct catalog, 1);

    for (int which = 0; which < STORE_COUNT; which++) {
        struct catalog_store *table = &catalog->tables[which];

        table->blocks = g_ptr_array_new_with_free_func(g_free);
        table->index_size = 64;
        table->index = g_new0(uint32_t, table->index_size);
    }
    catalog->texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    catalog->limits = g_array_new(FALSE, FALSE, sizeof(struct limit_count));
    catalog->source_of = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    for (int key = 0; key < NOTE_KEYS; key++)
        catalog->stack_notes[key] = g_array_new(FALSE, TRUE, sizeof(uint64_t));
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    for (int which = 0; which < STORE_COUNT; which++) {
        g_ptr_array_unref(catalog->tables[which].blocks);
        g_free(catalog->tables[which].index);
    }
    g_hash_table_unref(catalog->texts);
    g_array_unref(catalog->limits);
    g_array_unref(catalog->source_of);
    for (int key = 0; key < NOTE_KEYS; key++)
        g_array_unref(catalog->stack_notes[key]);
    g_free(catalog);
}

char *limit_warning(const struct limit *limit)
{
    g_autofree char *value = text_count(limit->value);

    return g_strdup_printf("more than %s %s (limit %s): %s", value, limit->what, limit->name,
                           limit->cost);
}

void limit_passed(struct catalog *catalog, const struct limit *limit, uint64_t times)
{
    GArray *counts = catalog->limits;
    guint at = 0;

    if (!times)
        return;
    while (at < counts->len && g_array_index(counts, struct limit_count, at).limit != limit)
        at++;
    if (at == counts->len)
        g_array_append_vals(counts, &(struct limit_count){.limit = limit}, 1);
    g_array_index(counts, struct limit_count, at).times += times;
}

GArray *catalog_limits(const struct catalog *catalog)
{
    return catalog->limits;
}

static void *entry_at(const struct catalog *catalog, int which, uint32_t id)
{
    const struct catalog_store *table = &catalog->tables[which];

    g_assert(id >= 1 && id <= table->size);
    char *block = table->blocks->pdata[(id - 1) / ENTRIES_PER_BLOCK];
    return block + (id - 1) % ENTRIES_PER_BLOCK * entry_sizes[which];
}

/* Where the entry's id is in the index, or where it would go. */
static uint32_t *index_slot(struct catalog *catalog, int which, const void *entry)
{
    struct catalog_store *table = &catalog->tables[which];
    size_t size = entry_sizes[which];

    for (uint64_t at = XXH3_64bits(entry, size);; at++) {
        uint32_t *slot = &table->index[at & (table->index_size - 1)];

        if (!*slot || memcmp(entry_at(catalog, which, *slot), entry, size) == 0)
            return slot;
    }
}

static void grow_index(struct catalog *catalog, int which)
{
    struct catalog_store *table = &catalog->tables[which];

    g_free(table->index);
    table->index_size *= 2;
    table->index = g_new0(uint32_t, table->index_size);
    for (uint32_t id = 1; id <= table->size; id++)
        *index_slot(catalog, which, entry_at(catalog, which, id)) = id;
}

/* The limit that a quota has reached, or NULL. */
static const struct limit *reached(const struct catalog *catalog, int quota)
{
    if (quota == QUOTA_UNLIMITED)
        return NULL;
    if (catalog->used[quota].entries >= quotas[quota].value)
        return &quotas[quota];
    return catalog->used[quota].text_bytes > MAX_TEXT_BYTES ? &text_quota : NULL;
}

/* The entry's padding must be zero. Past the quota, `stand_in` is added instead; without one, 0. */
static uint32_t intern(struct catalog *catalog, int which, int quota, const void *entry,
                       const void *stand_in)
{
    struct catalog_store *table = &catalog->tables[which];
    uint32_t *slot = index_slot(catalog, which, entry);
    const struct limit *limit = *slot ? NULL : reached(catalog, quota);

    /* A recording holds its run's stand-ins, which have been counted already. */
    if (limit && !(stand_in && memcmp(entry, stand_in, entry_sizes[which]) == 0)) {
        limit_passed(catalog, limit, 1);
        if (!stand_in)
            return 0;
        entry = stand_in;
        slot = index_slot(catalog, which, entry);
    }
    if (*slot)
        return *slot;
    if (table->size % ENTRIES_PER_BLOCK == 0)
        g_ptr_array_add(table->blocks, g_malloc_n(ENTRIES_PER_BLOCK, entry_sizes[which]));
    catalog->used[quota].entries++;
    *slot = ++table->size;
    memcpy(entry_at(catalog, which, table->size), entry, entry_sizes[which]);
    if (table->size * 2 > table->index_size)
        grow_index(catalog, which);
    return table->size;
}

static const char *const other = "[other]";
static const char *const no_text = "";

/* NULL for a new text past the quota, or the text alone would grow without bound. */
static const char *intern_text(struct catalog *catalog, int quota, const char *text)
{
    const char *known = text && *text ? g_hash_table_lookup(catalog->texts, text) : no_text;

    if (known)
        return known;
    g_autofree char *printable = text_printable(text);
    known = g_hash_table_lookup(catalog->texts, printable);
    if (known)
        return known;
    if (strcmp(printable, other) == 0)
        return other;
    if (reached(catalog, quota))
        return NULL;
    catalog->used[quota].text_bytes += strlen(printable);
    g_hash_table_add(catalog->texts, printable);
    return g_steal_pointer(&printable);
}

static uint32_t add_label(struct catalog *catalog, int quota, const char *text,
                          const void *stand_in)
{
    const char *entry = intern_text(catalog, quota, text);

    return intern(catalog, TABLE_LABELS, quota, &entry, stand_in);
}

uint32_t catalog_add_label(struct catalog *catalog, const char *text)
{
    return add_label(catalog, TABLE_LABELS, text, &other);
}

uint32_t catalog_add_thread_name(struct catalog *catalog, const char *text)
{
    return add_label(catalog, QUOTA_THREAD_NAMES, text, &other);
}

uint32_t catalog_add_warning(struct catalog *catalog, const char *text)
{
    return add_label(catalog, QUOTA_WARNINGS, text, NULL);
}

uint32_t catalog_keep_label(struct catalog *catalog, const char *text)
{
    return add_label(catalog, QUOTA_UNLIMITED, text, NULL);
}

uint32_t catalog_add_operation(struct catalog *catalog, const struct operation *operation)
{
    struct operation entry = *operation;
    struct operation stand_in = *operation;

    entry.name = intern_text(catalog, TABLE_OPERATIONS, operation->name);
    entry.object = intern_text(catalog, TABLE_OPERATIONS, operation->object);
    stand_in.name = stand_in.object = other;
    return intern(catalog, TABLE_OPERATIONS, TABLE_OPERATIONS, &entry, &stand_in);
}

bool is_stand_in(const struct operation *operation)
{
    return operation->object == other;
}

/* The stand-in keeps a name that is known, so a service's metrics outlast any number of workers. */
uint32_t catalog_add_process(struct catalog *catalog, const struct process *process)
{
    struct process entry;
    struct process stand_in;

    memset(&entry, 0, sizeof(entry));
    entry.name = intern_text(catalog, TABLE_PROCESSES, process->name);
    entry.host = intern_text(catalog, TABLE_PROCESSES, process->host);
    entry.pid = process->pid;
    entry.first_seen_ns = process->first_seen_ns;
    entry.container = intern_text(catalog, TABLE_PROCESSES, process->container);
    entry.unit = intern_text(catalog, TABLE_PROCESSES, process->unit);
    memset(&stand_in, 0, sizeof(stand_in));
    stand_in.name = entry.name ?: other;
    stand_in.host = entry.host ?: other;
    stand_in.container = stand_in.unit = no_text;
    return intern(catalog, TABLE_PROCESSES, TABLE_PROCESSES, &entry, &stand_in);
}

uint32_t catalog_add_binary(struct catalog *catalog, const struct binary *binary)
{
    struct binary entry = *binary;

    entry.path = intern_text(catalog, TABLE_BINARIES, binary->path);
    entry.build_id = intern_text(catalog, TABLE_BINARIES, binary->build_id);
    return intern(catalog, TABLE_BINARIES, TABLE_BINARIES, &entry, NULL);
}

static uint32_t add_frame(struct catalog *catalog, int store, const struct frame *frame)
{
    static const struct frame stand_in = {other, other, .kind = FRAME_NOTE};
    struct frame entry;

    memset(&entry, 0, sizeof(entry));
    entry.name = intern_text(catalog, store, frame->name);
    entry.file = intern_text(catalog, store, frame->file);
    entry.line = frame->line;
    entry.kind = frame->kind;
    entry.address = frame->address;
    entry.binary = frame->binary;
    entry.is_inlined = frame->is_inlined;
    entry.source = frame->source ? intern_text(catalog, store, frame->source) : NULL;
    return intern(catalog, store, store, &entry, &stand_in);
}

uint32_t catalog_add_frame(struct catalog *catalog, const struct frame *frame)
{
    return add_frame(catalog, TABLE_FRAMES, frame);
}

bool catalog_takes_addresses(struct catalog *catalog)
{
    bool has_room = catalog_size(catalog, TABLE_FRAMES) < addresses_quota.value &&
                    catalog_size(catalog, TABLE_STACKS) < MAX_STACKS / 2;

    limit_passed(catalog, &addresses_quota, !has_room);
    return has_room;
}

uint32_t catalog_source_of(const struct catalog *catalog, uint32_t frame)
{
    return frame < catalog->source_of->len ? g_array_index(catalog->source_of, uint32_t, frame) : 0;
}

/* Of merged recordings, one may know a line where another has only a symbol. */
static void note_source(struct catalog *catalog, uint32_t id)
{
    const struct source *source = catalog_source(catalog, id);
    uint32_t before = catalog_source_of(catalog, source->frame);

    if (before && !source->caller && !source->file[0] && catalog_source(catalog, before)->file[0])
        return;
    g_array_set_size(catalog->source_of, MAX(catalog->source_of->len, source->frame + 1));
    g_array_index(catalog->source_of, uint32_t, source->frame) = id;
    for (int key = 0; key < NOTE_KEYS; key++)
        g_array_set_size(catalog->stack_notes[key], 0);
}

uint32_t catalog_add_source(struct catalog *catalog, const struct source *source)
{
    struct source entry;

    memset(&entry, 0, sizeof(entry));
    entry.caller = source->caller;
    entry.frame = source->frame;
    entry.name = intern_text(catalog, TABLE_SOURCES, source->name);
    entry.file = intern_text(catalog, TABLE_SOURCES, source->file);
    entry.line = source->line;
    uint32_t id = intern(catalog, TABLE_SOURCES, TABLE_SOURCES, &entry, NULL);

    if (id)
        note_source(catalog, id);
    return id;
}

uint32_t catalog_derive_frame(const struct catalog *catalog, const struct frame *frame)
{
    return DERIVED_ID | add_frame((struct catalog *)catalog, DERIVED_FRAMES, frame);
}

uint32_t catalog_derive_stack(const struct catalog *catalog, uint32_t callers, uint32_t frame)
{
    uint32_t id = intern((struct catalog *)catalog, DERIVED_STACKS, DERIVED_STACKS,
                         &(struct stack){callers, frame}, NULL);

    return id ? DERIVED_ID | id : 0;
}

GArray *catalog_stack_notes(const struct catalog *catalog, unsigned key)
{
    GArray *notes = catalog->stack_notes[key];

    return g_array_set_size(notes, catalog_size(catalog, TABLE_STACKS) + 1);
}

uint32_t catalog_add_stack(struct catalog *catalog, uint32_t callers, uint32_t frame)
{
    return intern(catalog, TABLE_STACKS, TABLE_STACKS, &(struct stack){callers, frame}, NULL);
}

uint32_t catalog_add_path(struct catalog *catalog, uint32_t parent, uint32_t operation)
{
    return intern(catalog, TABLE_PATHS, TABLE_PATHS, &(struct path){parent, operation}, NULL);
}

uint32_t catalog_add_queue(struct catalog *catalog, const struct queue *queue)
{
    struct queue entry;
    struct queue stand_in;

    memset(&entry, 0, sizeof(entry));
    entry.name = intern_text(catalog, TABLE_QUEUES, queue->name);
    entry.device = intern_text(catalog, TABLE_QUEUES, queue->device);
    entry.process = queue->process;
    entry.device_id = intern_text(catalog, TABLE_QUEUES, queue->device_id);
    memset(&stand_in, 0, sizeof(stand_in));
    stand_in.name = other;
    stand_in.device = entry.device ?: other;
    stand_in.process = queue->process;
    stand_in.device_id = entry.device_id ?: other;
    return intern(catalog, TABLE_QUEUES, TABLE_QUEUES, &entry, &stand_in);
}

const char *catalog_label(const struct catalog *catalog, uint32_t id)
{
    return *(const char **)entry_at(catalog, TABLE_LABELS, id);
}

const struct operation *catalog_operation(const struct catalog *catalog, uint32_t id)
{
    return entry_at(catalog, TABLE_OPERATIONS, id);
}

const struct process *catalog_process(const struct catalog *catalog, uint32_t id)
{
    return entry_at(catalog, TABLE_PROCESSES, id);
}

const struct binary *catalog_binary(const struct catalog *catalog, uint32_t id)
{
    return entry_at(catalog, TABLE_BINARIES, id);
}

const struct frame *catalog_frame(const struct catalog *catalog, uint32_t id)
{
    return entry_at(catalog, id & DERIVED_ID ? DERIVED_FRAMES : TABLE_FRAMES, id & ~DERIVED_ID);
}

const struct source *catalog_source(const struct catalog *catalog, uint32_t id)
{
    return entry_at(catalog, TABLE_SOURCES, id);
}

const struct stack *catalog_stack(const struct catalog *catalog, uint32_t id)
{
    return entry_at(catalog, id & DERIVED_ID ? DERIVED_STACKS : TABLE_STACKS, id & ~DERIVED_ID);
}

const struct path *catalog_path(const struct catalog *catalog, uint32_t id)
{
    return entry_at(catalog, TABLE_PATHS, id);
}

const struct queue *catalog_queue(const struct catalog *catalog, uint32_t id)
{
    return entry_at(catalog, TABLE_QUEUES, id);
}

const void *catalog_entry_at(const struct catalog *catalog, enum catalog_table table, uint32_t id)
{
    return entry_at(catalog, table, id);
}

uint32_t catalog_size(const struct catalog *catalog, enum catalog_table table)
{
    return catalog->tables[table].size;
}

GArray *catalog_stack_frames(const struct catalog *catalog, uint32_t stack)
{
    GArray *frames = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    guint depth = 0;

    for (uint32_t id = stack; id; id = catalog_stack(catalog, id)->callers)
        depth++;
    g_array_set_size(frames, depth);
    for (uint32_t id = stack; id; id = catalog_stack(catalog, id)->callers)
        g_array_index(frames, uint32_t, --depth) = catalog_stack(catalog, id)->frame;
    return frames;
}

const char *operation_kind_name(enum operation_kind kind)
{
    static const char *const names[] = ENUM_ARRAY(OPERATION_KINDS);

    return names[kind];
}

const char *backend_name(enum backend backend)
{
    static const char *const names[] = ENUM_ARRAY(BACKENDS);

    return names[backend];
}

const char *direction_name(enum direction direction)
{
    static const char *const names[] = ENUM_ARRAY(DIRECTIONS);

    return names[direction];
}
