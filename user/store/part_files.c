#include "store/part_files.h"

#include "base/place.h"
#include "store/files.h"
#include "store/reader.h"

#include <errno.h>
#include <string.h>

#define NUMBER_MAX UINT64_C(999999999999)

/* Where the number goes: at the name's ending, or after a name that has none. */
static const char *ending_of(const char *path)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *dot = strrchr(name, '.');

    return dot && dot != name ? dot : name + strlen(name);
}

char *part_path(const char *path, const char *number)
{
    const char *ending = ending_of(path);

    return g_strdup_printf("%.*s.%s%s", (int)(ending - path), path, number, ending);
}

static char *numbered(const char *path, uint64_t number)
{
    g_autofree char *digits = g_strdup_printf("%04" G_GUINT64_FORMAT, number);

    return part_path(path, digits);
}

char *part_files_path(const struct part_files *files, uint64_t number)
{
    return numbered(files->path, number);
}

bool is_unfinished_part(const char *path)
{
    if (!g_regex_match_simple("\\.[0-9]{4,}(\\.[^./]*)?$", path, G_REGEX_RAW, 0))
        return false;
    g_autoptr(Place) place = place_to_read(path, NULL);

    return place && is_being_recorded(place);
}

/* 0 unless `name` is just what we would call a part of `base`. */
static uint64_t number_in(const char *name, const char *base)
{
    size_t stem = ending_of(base) - base;

    if (strncmp(name, base, stem) != 0 || !name[stem])
        return 0;
    uint64_t number = g_ascii_strtoull(name + stem + 1, NULL, 10);
    g_autofree char *ours = numbered(base, number);

    return number <= NUMBER_MAX && g_str_equal(name, ours) ? number : 0;
}

/*
 * NULL unless that part is there, and may be replaced. A name proves nothing: run.2024.kprof may be
 * anyone's. A part has its number inside too.
 */
static struct place *find_part(const struct part_files *files, uint64_t number)
{
    g_autofree char *path = part_files_path(files, number);
    g_autoptr(Place) place =
        g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? NULL : place_to_write(path, NULL);

    return place && recording_part_number(place) == number ? g_steal_pointer(&place) : NULL;
}

static int ascending(const void *left, const void *right)
{
    return *(const uint64_t *)left < *(const uint64_t *)right ? -1 : 1;
}

static bool list_numbers(const struct place *place, GArray *numbers, GError **error)
{
    WITH_RIGHTS(place->rights);
    g_autofree char *folder = g_path_get_dirname(place->path);
    g_autofree char *base = g_path_get_basename(place->path);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GDir) listing = g_dir_open(folder, 0, &cause);

    if (!listing)
        return fail(error, "cannot look for earlier parts of %s: %s", place->path, cause->message);
    for (const char *name; (name = g_dir_read_name(listing));) {
        uint64_t number = number_in(name, base);

        if (number)
            g_array_append_val(numbers, number);
    }
    g_array_sort(numbers, ascending);
    return true;
}

bool part_files_find(struct part_files *files, const char *path, uint64_t keep, GError **error)
{
    g_autoptr(GArray) named = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(Place) place = place_to_write(path, error);

    *files = (struct part_files){g_strdup(path), keep, 0, g_array_copy(named)};
    if (!place || !list_numbers(place, named, error))
        return false;
    for (guint i = 0; i < named->len; i++)
        part_files_add(files, g_array_index(named, uint64_t, i));
    g_autofree char *latest_path = part_files_path(files, files->highest);
    g_autoptr(Place) latest = place_to_write(latest_path, NULL);

    return !latest || !is_being_recorded(latest) ||
           fail(error, "%s is being recorded by another run; choose another name", latest_path);
}

void part_files_clear(struct part_files *files)
{
    g_free(files->path);
    g_array_unref(files->numbers);
}

static bool is_taken(const struct part_files *files, uint64_t number)
{
    g_autofree char *path = part_files_path(files, number);
    struct stat status;

    return lstat(path, &status) == 0;
}

uint64_t part_files_next(const struct part_files *files)
{
    uint64_t number = files->highest + 1;

    while (is_taken(files, number))
        number++;
    return number;
}

void part_files_add(struct part_files *files, uint64_t number)
{
    g_autoptr(Place) place = files->keep ? find_part(files, number) : NULL;

    files->highest = number;
    if (place)
        g_array_append_val(files->numbers, number);
}

bool part_files_prune(struct part_files *files, GError **error)
{
    while (files->numbers->len > files->keep) {
        /* It may have been moved away since, and its name given to another file. */
        g_autoptr(Place) place = find_part(files, g_array_index(files->numbers, uint64_t, 0));

        g_array_remove_index(files->numbers, 0);
        if (place && !recording_delete(place))
            return fail(error, "--keep: cannot delete %s: %s", place->path, g_strerror(errno));
    }
    return true;
}
