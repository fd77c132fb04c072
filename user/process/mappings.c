#include "base/files.h"
#include "base/log.h"
#include "process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define DELETED_SUFFIX " (deleted)"
#define SHARED_ANONYMOUS_PATH "/dev/zero"
/* The thread that we read through may exit meanwhile. */
#define MAX_ATTEMPTS 4
/* How far from moved code the rest of its file is sought, in lines. */
#define NEIGHBOURHOOD 8

/* One line of /proc/PID/maps. Its mapping has no object. */
struct maps_line {
    struct mapping mapping;
    const char *path;
    bool is_executable;
};

struct maps_reader {
    pid_t thread;
    char *root;
    struct object_cache *cache;
    const GArray *known;
    GArray *lines;
};

static uint64_t page_start(uint64_t address)
{
    return address - address % (uint64_t)getpagesize();
}

uint64_t mapping_bias(const struct mapping *mapping)
{
    struct address_range offsets = {mapping->offset,
                                    mapping->offset + (mapping->end - mapping->start)};
    uint64_t file_start = mapping->start - mapping->offset;

    /* Segments may share a page of the file, so the mapping's offset alone does not tell. */
    for (const GElf_Phdr *segment = object_segments(mapping->object); segment->p_type; segment++) {
        if (segment->p_flags & PF_X &&
            range_overlaps(offsets, segment->p_offset, segment->p_offset + segment->p_filesz))
            return file_start + segment->p_offset - segment->p_vaddr;
    }
    return file_start;
}

static struct address_range pages_of(const GElf_Phdr *segment, uint64_t bias)
{
    uint64_t start = bias + segment->p_vaddr;

    return (struct address_range){
        page_start(start), page_start(start + segment->p_memsz + (uint64_t)getpagesize() - 1)};
}

struct address_range mapping_image(const struct mapping *mapping, uint32_t flags)
{
    struct address_range image = {UINT64_MAX, 0};
    uint64_t bias = mapping_bias(mapping);

    for (const GElf_Phdr *segment = object_segments(mapping->object); segment->p_type; segment++) {
        struct address_range pages = pages_of(segment, bias);

        if ((segment->p_flags & flags) == flags)
            image =
                (struct address_range){MIN(image.start, pages.start), MAX(image.end, pages.end)};
    }
    return image;
}

/* "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH" */
static bool parse_line(char *text, struct maps_line *line)
{
    struct mapping *mapping = &line->mapping;
    char *at = text;

    *line = (struct maps_line){.mapping.start = g_ascii_strtoull(at, &at, 16)};
    if (*at != '-')
        return false;
    mapping->end = g_ascii_strtoull(at + 1, &at, 16);
    if (strnlen(at, 6) < 6)
        return false;
    line->is_executable = at[3] == 'x';
    if (at[4] == 's' || at[2] == 'w')
        mapping->kind = at[4] == 's' ? MAPPING_SHARED : MAPPING_WRITABLE;
    mapping->offset = g_ascii_strtoull(at + 6, &at, 16);
    mapping->device = g_ascii_strtoull(at, &at, 16) << 32;
    if (*at != ':')
        return false;
    mapping->device |= g_ascii_strtoull(at + 1, &at, 16);
    mapping->inode = g_ascii_strtoull(at, &at, 10);
    at += strspn(at, " ");
    at[strcspn(at, "\n")] = '\0';
    if (g_str_has_suffix(at, DELETED_SUFFIX))
        at[strlen(at) - strlen(DELETED_SUFFIX)] = '\0';
    line->path = at;
    return true;
}

/* Keeps only the lines of code and of files. */
static GArray *read_lines(pid_t thread, GStringChunk *paths)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", thread);
    g_autofree char *text = NULL;
    size_t capacity = 0;
    struct maps_line line;
    FILE *maps = fopen(path, "re");

    if (!maps)
        return NULL;
    GArray *lines = g_array_new(FALSE, FALSE, sizeof(line));
    while (getline(&text, &capacity, maps) > 0) {
        if (!parse_line(text, &line) || (!line.is_executable && !line.mapping.inode))
            continue;
        line.path = g_string_chunk_insert_const(paths, line.path);
        g_array_append_val(lines, line);
    }
    (void)fclose(maps);
    return lines;
}

static const struct maps_line *line_at(const struct maps_reader *reader, guint index)
{
    return &g_array_index(reader->lines, struct maps_line, index);
}

static struct mapping *nth_mapping(const GArray *mappings, guint index)
{
    return &g_array_index(mappings, struct mapping, index);
}

/* The index of the first element that ends after the address. Each begins with a struct mapping. */
static guint first_after(const GArray *list, uint64_t address)
{
    size_t size = g_array_get_element_size((GArray *)list);
    guint low = 0;

    for (guint high = list->len; low < high;) {
        guint middle = (low + high) / 2;

        if (((const struct mapping *)(list->data + middle * size))->end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void mapping_clear(void *mapping)
{
    object_unref(((struct mapping *)mapping)->object);
    g_free(((struct mapping *)mapping)->unreadable);
}

static bool is_same_file(const struct mapping *one, const struct mapping *other)
{
    return one->inode && one->inode == other->inode && one->device == other->device;
}

static int keep_if_inode(int fd, uint64_t inode)
{
    struct stat status;

    if (fd >= 0 && (fstat(fd, &status) != 0 || status.st_ino != inode)) {
        close(fd);
        return -1;
    }
    return fd;
}

/* map_files needs CAP_CHECKPOINT_RESTORE. By any other way the file may be a newer one. */
static int open_mapped_file(const struct maps_reader *reader, const struct maps_line *line,
                            int *denial)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                                            reader->thread, line->mapping.start, line->mapping.end);
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", reader->thread);
    int fd = open_regular(link);

    /* It may be a device, or unmapped by now. */
    *denial = fd < 0 && errno != ENOEXEC && errno != ENOENT ? errno : 0;
    if (fd >= 0)
        return fd;
    int root_fd = open(reader->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd >= 0) {
        fd = keep_if_inode(open_regular_under(root_fd, line->path), line->mapping.inode);
        close(root_fd);
    }
    if (fd < 0 && errno == EMFILE)
        *denial = EMFILE;
    return fd >= 0 ? fd : keep_if_inode(open_regular(program), line->mapping.inode);
}

/* What the last reading had in that place, if it was the same file; or NULL. */
static const struct mapping *known_mapping(const struct maps_reader *reader,
                                           const struct mapping *mapping)
{
    const GArray *known = reader->known;
    guint index = known ? first_after(known, mapping->start) : 0;
    const struct mapping *old = known && index < known->len ? nth_mapping(known, index) : NULL;

    return old && is_same_file(old, mapping) ? old : NULL;
}

static struct mapping open_line(const struct maps_reader *reader, const struct maps_line *line)
{
    struct mapping mapping = line->mapping;
    const struct mapping *old = known_mapping(reader, &mapping);

    if (!mapping.inode ||
        (old && old->object && (mapping.object = object_cache_renew(reader->cache, old->object))))
        return mapping;
    int fd = open_mapped_file(reader, line, &mapping.denial);
    if (fd >= 0)
        mapping.object = object_cache_open(reader->cache, fd, line->path, reader->root);
    else if (mapping.denial && strcmp(line->path, SHARED_ANONYMOUS_PATH) != 0)
        mapping.unreadable = g_strdup(line->path);
    if (mapping.unreadable && line->is_executable && !old)
        log_debug(
            LOG_FILES,
            "%s: not opened: /proc/%d/map_files gives \"%s\", and its path does not lead to it",
            line->path, reader->thread, g_strerror(mapping.denial));
    return mapping;
}

/* Only a mapping that begins where a segment does shows that the file is loaded, and where. */
static bool find_bias(const struct mapping *mapping, bool is_executable, uint64_t *bias)
{
    for (const GElf_Phdr *segment = object_segments(mapping->object); segment->p_type; segment++) {
        if ((bool)(segment->p_flags & PF_X) == is_executable &&
            page_start(segment->p_offset) == mapping->offset) {
            *bias = mapping->start - page_start(segment->p_vaddr);
            return true;
        }
    }
    return false;
}

static void claim_as_moved(const struct mapping *file, uint64_t bias, struct mapping *code)
{
    for (const GElf_Phdr *segment = object_segments(file->object);
         code->kind != MAPPING_MOVED && segment->p_type; segment++) {
        struct address_range pages = pages_of(segment, bias);
        uint64_t start = MAX(code->start, pages.start);

        if (!(segment->p_flags & PF_X) || !range_overlaps(pages, code->start, code->end))
            continue;
        object_unref(code->object);
        *code = (struct mapping){
            .start = start,
            .end = MIN(code->end, pages.end),
            .offset = page_start(segment->p_offset) + (start - pages.start),
            .object = object_ref(file->object),
            .device = file->device,
            .inode = file->inode,
            .kind = MAPPING_MOVED,
        };
    }
}

/* The lines of the nearest other file in that direction, by address. Returns how many. */
static guint find_neighbour(const struct maps_reader *reader, guint index, int direction,
                            const struct maps_line **lines)
{
    const struct mapping *own = &line_at(reader, index)->mapping;
    guint count = 0;

    for (int step = 0; step < NEIGHBOURHOOD && (index += direction) < reader->lines->len; step++) {
        const struct maps_line *line = line_at(reader, index);

        if (!line->mapping.inode || line->mapping.kind == MAPPING_SHARED ||
            is_same_file(own, &line->mapping))
            continue;
        if (count && !is_same_file(&lines[0]->mapping, &line->mapping))
            break;
        if (direction < 0)
            memmove(lines + 1, lines, count * sizeof(gpointer));
        lines[direction < 0 ? 0 : count] = line;
        count++;
    }
    return count;
}

/* Assigns anonymous code to the file mapped beside it, if that file's code belongs there. */
static void look_for_owner(const struct maps_reader *reader, guint index, int direction,
                           struct mapping *code)
{
    const struct maps_line *lines[NEIGHBOURHOOD];
    guint count = find_neighbour(reader, index, direction, lines);
    struct mapping file = count ? open_line(reader, lines[0]) : (struct mapping){0};
    uint64_t bias = 0;

    for (guint i = 0; file.object && i < count; i++) {
        file.start = lines[i]->mapping.start;
        file.offset = lines[i]->mapping.offset;
        if (find_bias(&file, lines[i]->is_executable, &bias)) {
            claim_as_moved(&file, bias, code);
            break;
        }
    }
    mapping_clear(&file);
}

/* A loaded file has its other segments beside its code. Code that is alone may be a copy. */
static bool is_alone(const struct maps_reader *reader, guint index)
{
    const struct mapping *own = &line_at(reader, index)->mapping;

    return (!index || !is_same_file(own, &line_at(reader, index - 1)->mapping)) &&
           (index + 1 == reader->lines->len ||
            !is_same_file(own, &line_at(reader, index + 1)->mapping));
}

static void add_code(const struct maps_reader *reader, GArray *code)
{
    for (guint i = 0; i < reader->lines->len; i++) {
        const struct maps_line *line = line_at(reader, i);

        if (!line->is_executable)
            continue;
        struct mapping mapping = open_line(reader, line);

        mapping.is_kernels = line->path[0] == '[' && !g_str_has_prefix(line->path, "[anon");
        for (int direction = -1; direction <= 1; direction += 2)
            if (mapping.kind != MAPPING_MOVED && (!mapping.object || is_alone(reader, i)) &&
                !mapping.unreadable && !mapping.is_kernels)
                look_for_owner(reader, i, direction, &mapping);
        g_array_append_val(code, mapping);
    }
}

static bool is_still_loaded(const struct maps_reader *reader, const struct mapping *old)
{
    struct address_range image = mapping_image(old, 0);
    guint first = first_after(reader->lines, image.start);

    for (guint i = first; i < MIN(reader->lines->len, first + NEIGHBOURHOOD); i++) {
        const struct mapping *mapping = &line_at(reader, i)->mapping;

        if (is_same_file(mapping, old) && range_holds(image, mapping->start, mapping->end))
            return true;
    }
    return false;
}

static void fill_gaps(const struct maps_reader *reader, const struct mapping *old, GArray *code)
{
    struct address_range segments = mapping_image(old, PF_X);
    uint64_t end = MIN(old->end, segments.end);

    for (uint64_t at = MAX(old->start, segments.start); at < end;) {
        guint place = first_after(code, at);
        struct mapping next = place < code->len ? *nth_mapping(code, place)
                                                : (struct mapping){.start = end, .end = end};
        struct mapping gap = *old;

        gap.start = at;
        gap.end = MIN(next.start, end);
        gap.offset += at - old->start;
        gap.kind = MAPPING_ABSENT;
        if (gap.start < gap.end && is_still_loaded(reader, old) &&
            (gap.object = object_cache_renew(reader->cache, old->object)))
            g_array_insert_val(code, place, gap);
        at = next.end;
    }
}

/* Code that is being patched or moved is not executable for a while, and then comes back. */
static void add_absent_code(const struct maps_reader *reader, GArray *code)
{
    for (guint i = 0; reader->known && i < reader->known->len; i++)
        if (nth_mapping(reader->known, i)->object)
            fill_gaps(reader, nth_mapping(reader->known, i), code);
}

static bool is_part_of_image(const GArray *code, const struct mapping *mapping)
{
    guint next = first_after(code, mapping->start);

    for (guint i = next ? next - 1 : 0; i < MIN(next + 1, code->len); i++)
        if (is_same_file(nth_mapping(code, i), mapping) && nth_mapping(code, i)->object &&
            range_holds(mapping_image(nth_mapping(code, i), 0), mapping->start, mapping->end))
            return true;
    return false;
}

static guint hash_file(gconstpointer mapping)
{
    return (guint)((const struct mapping *)mapping)->inode;
}

static gboolean equal_files(gconstpointer one, gconstpointer other)
{
    return is_same_file(one, other);
}

static void add_data(const struct maps_reader *reader, const GArray *code, GArray *data)
{
    g_autoptr(GHashTable) files = g_hash_table_new(hash_file, equal_files);

    for (guint i = 0; i < code->len; i++)
        if (nth_mapping(code, i)->object)
            g_hash_table_add(files, nth_mapping(code, i));
    for (guint i = 0; i < reader->lines->len; i++) {
        struct mapping mapping = line_at(reader, i)->mapping;
        const struct mapping *file = g_hash_table_lookup(files, &mapping);

        if (!file || line_at(reader, i)->is_executable || mapping.kind != MAPPING_PLAIN ||
            is_part_of_image(code, &mapping))
            continue;
        mapping.object = object_ref(file->object);
        g_array_append_val(data, mapping);
    }
}

static GArray *mappings_new(void)
{
    GArray *mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));

    g_array_set_clear_func(mappings, mapping_clear);
    return mappings;
}

/* 0, or an errno. */
static int read_through(pid_t thread, struct object_cache *cache, const GArray *known,
                        struct address_space *space)
{
    g_autofree char *root = g_strdup_printf("/proc/%d/root", thread);
    g_autoptr(GStringChunk) paths = g_string_chunk_new(PATH_MAX);
    g_autoptr(GArray) lines = read_lines(thread, paths);
    const struct maps_reader reader = {thread, root, cache, known, lines};

    if (!lines)
        return errno;
    *space = (struct address_space){mappings_new(), mappings_new()};
    add_code(&reader, space->code);
    add_absent_code(&reader, space->code);
    add_data(&reader, space->code, space->data);
    return 0;
}

void address_space_clear(struct address_space *space)
{
    g_clear_pointer(&space->code, g_array_unref);
    g_clear_pointer(&space->data, g_array_unref);
}

bool address_space_read(pid_t pid, struct object_cache *cache, const GArray *known,
                        struct address_space *space, GError **error)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d", pid);
    pid_t thread = 0;

    *space = (struct address_space){0};
    for (int attempt = 0; attempt < MAX_ATTEMPTS && (thread = process_live_thread(pid));
         attempt++) {
        int cause = read_through(thread, cache, known, space);

        if (process_has_memory(pid, thread))
            return !cause || fail(error, "cannot read process %d: %s%s", pid, g_strerror(cause),
                                  cause == EACCES || cause == EPERM ? "; run with sudo" : "");
        address_space_clear(space);
    }
    if (g_file_test(folder, G_FILE_TEST_EXISTS))
        return fail(error, "process %d runs no program: it has exited or is a kernel thread", pid);
    return fail(error, "no process has PID %d", pid);
}

GArray *process_mappings(pid_t pid, struct object_cache *cache, GError **error)
{
    struct address_space space;

    if (address_space_read(pid, cache, NULL, &space, error))
        g_array_unref(space.data);
    return space.code;
}

const struct mapping *mapping_at(const GArray *mappings, uint64_t address)
{
    for (guint i = 0; i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);

        if (address >= mapping->start && address < mapping->end)
            return mapping;
    }
    return NULL;
}
