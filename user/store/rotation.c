#include "store/rotation.h"

#include "base/clock.h"
#include "base/recent.h"
#include "store/part_files.h"
#include "store/writer.h"

#define RETRY_NS (5 * NS_PER_S)
#define NAMED_THREADS_KEPT 32768U

struct thread_label {
    uint32_t label;
    uint64_t part; /* the last one that has it */
};

struct rotation {
    const struct catalog *catalog;
    struct rotation_options options;
    struct part_files files;
    struct recorder *recorder; /* NULL after a failure, until a new part opens */
    uint64_t number;
    uint64_t opening_bytes; /* before its first measurement */
    uint64_t due_ns;
    struct event start;
    bool is_running;
    GTree *lasting; /* struct event by lasting_key */
    struct recent *threads;
    GError *failure;
    bool is_failing; /* and has said so */
};

static const struct recorder_options part_options = {.names = NAMES_USED_AND_SOURCES};

static void write_event(const struct rotation *rotation, const struct event *event)
{
    if (rotation->recorder)
        sink_send((struct sink[]){recorder_sink(rotation->recorder)}, event);
}

/* A later event with the same key takes the place of an earlier one. */
static void *lasting_key(enum event_type type, uint32_t id)
{
    return GSIZE_TO_POINTER((uint64_t)type << 32 | id);
}

static int by_key(const void *left, const void *right, G_GNUC_UNUSED void *unused)
{
    return ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

static void note_lasting(struct rotation *rotation, const struct event *event)
{
    uint32_t id = event->type == EVENT_PROCESS ? event->process : event->operation ?: event->label;

    if (event_has_trait(event, TRAIT_LASTS))
        g_tree_insert(rotation->lasting, lasting_key(event->type, id),
                      g_memdup2(event, sizeof(*event)));
    else if (event->type == EVENT_RESUME)
        g_tree_remove(rotation->lasting, lasting_key(EVENT_PAUSE, 0));
    else if (event->type == EVENT_PROCESS_EXIT)
        g_tree_remove(rotation->lasting, lasting_key(EVENT_PROCESS, event->process));
}

/* No event tells of a thread's end, so a part repeats the names of only those that it hears of. */
static void follow_thread_name(struct rotation *rotation, const struct event *event)
{
    uint64_t key = (uint64_t)event->process << 32 | event->tid;
    struct thread_label *thread = recent_find(rotation->threads, key);

    if (event->type == EVENT_THREAD && !thread) {
        recent_age(rotation->threads);
        recent_add(rotation->threads, key, thread = g_new(struct thread_label, 1));
    }
    if (event->type == EVENT_THREAD)
        *thread = (struct thread_label){event->label, rotation->number};
    if (!thread || thread->part == rotation->number || !rotation->recorder)
        return;
    thread->part = rotation->number;
    write_event(rotation, &(struct event){EVENT_THREAD, event->process, .label = thread->label,
                                          .tid = event->tid, .time_ns = event->time_ns});
}

static gboolean repeat_lasting(G_GNUC_UNUSED void *key, void *event, void *self)
{
    const struct rotation *rotation = self;

    ((struct event *)event)->time_ns = rotation->start.time_ns;
    write_event(rotation, event);
    return FALSE;
}

/* Cuts keep to the run's own beat, so that they do not drift. */
static void begin_part(struct rotation *rotation, uint64_t now_ns)
{
    struct start_event *start = &rotation->start.start;
    uint64_t every_ns = rotation->options.every_ns;

    start->wall_clock_ns += now_ns - rotation->start.time_ns;
    start->skipped_ns += now_ns - rotation->start.time_ns;
    start->part = rotation->number;
    rotation->start.time_ns = now_ns;
    rotation->due_ns = every_ns ? now_ns + every_ns - start->skipped_ns % every_ns : UINT64_MAX;
    write_event(rotation, &rotation->start);
    if (start->skipped_ns)
        g_tree_foreach(rotation->lasting, repeat_lasting, rotation);
    rotation->opening_bytes = recorder_bytes(rotation->recorder);
}

static void accept_event(void *self, const struct event *event)
{
    struct rotation *rotation = self;

    if (event->type == EVENT_START) {
        rotation->start = *event;
        rotation->is_running = true;
        begin_part(rotation, event->time_ns);
        return;
    }
    rotation->is_running &= event->type != EVENT_STOP;
    if (event->tid)
        follow_thread_name(rotation, event);
    note_lasting(rotation, event);
    write_event(rotation, event);
}

struct sink rotation_sink(struct rotation *rotation)
{
    return (struct sink){accept_event, rotation};
}

/* Takes the error. A disk that stays full is told of once. */
static void note_failure(struct rotation *rotation, GError *error)
{
    if (!rotation->is_failing && rotation->is_running && rotation->options.say)
        rotation->options.say("%s. Tracing goes on, and new parts will be tried", error->message);
    rotation->is_failing = true;
    if (rotation->failure)
        g_error_free(error);
    else
        rotation->failure = error;
}

static bool open_part(struct rotation *rotation, GError **error)
{
    uint64_t number = part_files_next(&rotation->files);
    g_autofree char *path = part_files_path(&rotation->files, number);

    rotation->recorder = recorder_open(path, rotation->catalog, &part_options, error);
    rotation->number = number;
    return rotation->recorder;
}

/* Only a part that is whole on the disk may cost an older one its place. */
static void close_part(struct rotation *rotation, bool is_given_up)
{
    g_autofree char *path = part_files_path(&rotation->files, rotation->number);
    GError *error = NULL;
    bool is_whole = recorder_close(g_steal_pointer(&rotation->recorder), is_given_up, &error);

    part_files_add(&rotation->files, rotation->number);
    if (is_whole && rotation->is_running && !is_given_up && rotation->options.say)
        rotation->options.say("wrote %s", path);
    if (is_whole && (is_given_up || part_files_prune(&rotation->files, &error)))
        rotation->is_failing = false;
    else
        note_failure(rotation, error);
}

/* The notes that a part opens with may exceed the size, which must not make an endless row. */
bool rotation_is_due(const struct rotation *rotation, uint64_t now_ns)
{
    return rotation->is_running &&
           (now_ns >= rotation->due_ns ||
            (rotation->recorder && rotation->options.bytes &&
             recorder_bytes(rotation->recorder) >=
                 MAX(rotation->options.bytes, rotation->opening_bytes + 1)));
}

void rotation_cut(struct rotation *rotation, uint64_t now_ns)
{
    GError *error = NULL;

    write_event(rotation, &(struct event){.type = EVENT_STOP, .time_ns = now_ns});
    if (rotation->recorder)
        close_part(rotation, false);
    rotation->due_ns = now_ns + RETRY_NS;
    if (open_part(rotation, &error))
        begin_part(rotation, now_ns);
    else
        note_failure(rotation, error);
}

void rotation_tick(struct rotation *rotation, uint64_t now_ns)
{
    if (!rotation->recorder)
        return;
    recorder_tick(rotation->recorder);
    if (recorder_has_failed(rotation->recorder)) {
        close_part(rotation, false);
        rotation->due_ns = now_ns + RETRY_NS;
    }
}

bool rotation_close(struct rotation *rotation, bool is_given_up, GError **error)
{
    if (rotation->recorder)
        close_part(rotation, is_given_up);
    bool is_written = !rotation->failure;

    if (!is_written)
        g_propagate_error(error, rotation->failure);
    part_files_clear(&rotation->files);
    g_tree_unref(rotation->lasting);
    recent_free(rotation->threads);
    g_free(rotation);
    return is_written;
}

struct rotation *rotation_open(const char *path, const struct catalog *catalog,
                               const struct rotation_options *options, GError **error)
{
    struct rotation *rotation = g_new0(struct rotation, 1);

    rotation->catalog = catalog;
    rotation->options = *options;
    rotation->lasting = g_tree_new_full(by_key, NULL, NULL, g_free);
    rotation->threads = recent_new(NAMED_THREADS_KEPT, g_free);
    if (part_files_find(&rotation->files, path, options->keep, error) && open_part(rotation, error))
        return rotation;
    rotation_close(rotation, true, NULL);
    return NULL;
}
