#include "naming/naming.h"

#include "base/clock.h"
#include "base/log.h"
#include "naming/child.h"
#include "naming/fetch.h"
#include "naming/files.h"
#include "naming/read.h"
#include "stack/binaries.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The child's own limit is on CPU time, so that a busy machine changes no name. */
#define ONE_FILE_NS (120 * NS_PER_S)
#define ALL_FILES_NS (300 * NS_PER_S)
#define MAX_SOURCE_DEPTH 1024

struct naming {
    struct catalog *catalog;
    const struct naming_request *request;
    struct finder *finder;
    uint64_t reading_ns;
    bool is_given_up;
};

/* The frames (uint32_t) of one binary. */
struct wanted {
    GArray *frames;
    bool has_lines; /* from a recording, so its debug information has been read before */
};

static void G_GNUC_PRINTF(2, 3) warn(const struct naming *naming, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    naming->request->listener.warn(naming->request->listener.self, text);
}

static const struct frame *frame_at(const struct catalog *catalog, const GArray *frames, guint at)
{
    return catalog_frame(catalog, g_array_index(frames, uint32_t, at));
}

static int by_address(const void *left, const void *right, void *catalog)
{
    uint64_t one = catalog_frame(catalog, *(const uint32_t *)left)->address;
    uint64_t other = catalog_frame(catalog, *(const uint32_t *)right)->address;

    return (one > other) - (one < other);
}

/* By binary. Shared code is left out: its debug information is that of any one of the functions. */
static struct wanted *list_wanted(const struct catalog *catalog)
{
    struct wanted *all = g_new0(struct wanted, catalog_size(catalog, TABLE_BINARIES) + 1);

    for (uint32_t id = 1; id <= catalog_size(catalog, TABLE_SOURCES); id++) {
        const struct source *source = catalog_source(catalog, id);

        all[catalog_frame(catalog, source->frame)->binary].has_lines |= source->file[0] != '\0';
    }
    for (uint32_t id = 1; id <= catalog_size(catalog, TABLE_FRAMES); id++) {
        const struct frame *frame = catalog_frame(catalog, id);
        struct wanted *wanted = &all[frame->binary];

        if (!frame->binary || !frame->address || title_is_shared(frame->name) ||
            (wanted->has_lines && catalog_source_of(catalog, id)))
            continue;
        wanted->frames = wanted->frames ?: g_array_new(FALSE, FALSE, sizeof(uint32_t));
        g_array_append_val(wanted->frames, id);
    }
    return all;
}

/* The child has read a hostile file, so its answer is checked like one. */
static void add_sources(struct catalog *catalog, const GArray *frames, const GPtrArray *fields)
{
    struct source last = {0};
    uint32_t last_id = 0;
    unsigned depth = 0;

    for (guint at = 0; at + FIELD_COUNT <= fields->len; at += FIELD_COUNT) {
        char *const *line = (char *const *)fields->pdata + at;
        uint64_t index = strtoull(line[FIELD_INDEX], NULL, 10);

        if (index >= frames->len)
            return;
        const struct frame *frame = frame_at(catalog, frames, (guint)index);
        struct source source = {0, g_array_index(frames, uint32_t, index), line[FIELD_NAME],
                                line[FIELD_FILE], (uint32_t)strtoul(line[FIELD_LINE], NULL, 10)};

        depth = source.frame == last.frame ? depth + 1 : 0;
        if (depth > MAX_SOURCE_DEPTH || (depth && !last_id))
            continue;
        if (depth)
            source.caller = last_id;
        else if (!frame_is_unnamed(frame) || !source.name[0])
            source.name = frame->name;
        last_id = catalog_add_source(catalog, &source);
        last = source;
    }
}

static void read_file(struct naming *naming, const struct debug_files *files, const GArray *frames,
                      const char *what, const char *path)
{
    g_autofree uint64_t *addresses = g_new(uint64_t, frames->len);
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *doing = g_strdup_printf("reading the debug information of %s", name);
    struct child_job job = {JOB_READ,
                            what,
                            {files->fd, files->shared_fd},
                            addresses,
                            frames->len * sizeof(*addresses),
                            ONE_FILE_NS,
                            doing};
    uint64_t start_ns = monotonic_ns();

    for (guint at = 0; at < frames->len; at++)
        addresses[at] = frame_at(naming->catalog, frames, at)->address;
    struct child_answer answer = child_run(&job, &naming->request->listener);

    naming->reading_ns += monotonic_ns() - start_ns;
    naming->is_given_up = answer.end == CHILD_GIVEN_UP;
    /* Half an answer would split a function's time between two names. */
    if (answer.verdict && !answer.verdict[0])
        add_sources(naming->catalog, frames, answer.fields);
    else if (!naming->is_given_up)
        warn(
            naming,
            "%s has no lines or inlined functions, as its debug information was not read: %s", name,
            answer.verdict
                ?: "it is damaged, or takes over " G_STRINGIFY(MAX_READ_CPU_SECONDS) " s or 2 GiB");
    log_debug(LOG_FILES, "%s: %u addresses were looked up in %.0f ms", path, frames->len,
              (double)(monotonic_ns() - start_ns) / NS_PER_MS);
    child_answer_clear(&answer);
}

static void name_binary(struct naming *naming, uint32_t id, GArray *frames)
{
    const struct binary *binary = catalog_binary(naming->catalog, id);
    bool lacks_names = false;

    for (guint at = 0; at < frames->len; at++)
        lacks_names |= frame_is_unnamed(frame_at(naming->catalog, frames, at));
    if (!lacks_names && !naming->request->wants_dwarf)
        return;
    struct debug_files files = finder_find(naming->finder, binary, id);
    g_autofree char *what = g_strconcat(files.has_dwarf ? READS_DWARF : "",
                                        lacks_names && files.is_new ? READS_SYMBOLS : "", NULL);

    naming->is_given_up = finder_is_given_up(naming->finder);
    g_array_sort_with_data(frames, by_address, naming->catalog);
    if (what[0] && !naming->is_given_up)
        read_file(naming, &files, frames, what, binary->path);
    else
        log_debug(LOG_FILES, "%s: no debug information of this build was found", binary->path);
    if (files.fd >= 0)
        close(files.fd);
    if (files.shared_fd >= 0)
        close(files.shared_fd);
}

void name_addresses(struct catalog *catalog, const struct naming_request *request)
{
    struct naming naming = {catalog, request, .finder = finder_new(request)};
    g_autofree struct wanted *all = list_wanted(catalog);

    for (uint32_t id = 1; id <= catalog_size(catalog, TABLE_BINARIES); id++) {
        g_autoptr(GArray) frames = all[id].frames;

        naming.is_given_up |= frames && naming.reading_ns > ALL_FILES_NS;
        if (frames && !naming.is_given_up)
            name_binary(&naming, id, frames);
    }
    if (naming.is_given_up)
        warn(&naming, "the search for symbols was cut short, so some frames may lack names, lines "
                      "and inlined functions; `report` on a recording tries again");
    finder_free(naming.finder);
}

void naming_child_main(int argc, char **argv)
{
    if (argc != 3 || !g_str_equal(argv[0], CHILD_NAME))
        return;
    if (g_str_equal(argv[1], JOB_READ))
        read_main(argv[2]);
    if (g_str_equal(argv[1], JOB_FETCH))
        fetch_main(argv[2]);
}
