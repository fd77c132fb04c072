#include "store/files.h"

#include "base/log.h"
#include "store/vfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* The file that has the place's name now, if it is a regular one. */
static bool find_existing(const struct place *place, struct lookup *existing)
{
    WITH_RIGHTS(place->rights);

    return lookup_beside(existing, &place->at, "") && S_ISREG(existing->file_status.st_mode);
}

bool is_being_recorded(const struct place *place)
{
    g_auto(Lookup) existing = LOOKUP_NONE;

    if (!find_existing(place, &existing))
        return false;
    WITH_RIGHTS(place->rights);
    int fd = lookup_open(&existing, O_RDONLY | O_NONBLOCK);
    bool is_locked = fd >= 0 && !vfs_lock(fd, F_RDLCK);

    if (fd >= 0)
        close(fd);
    return is_locked;
}

bool recording_files_open(struct recording_files *files, const char *path, GError **error)
{
    *files = (struct recording_files){.place = place_to_write(path, error)};
    if (!files->place)
        return false;
    if (!place_takes_file(files->place))
        return fail(error, "%s is not a regular file, and a recording must be one", path);
    if (is_being_recorded(files->place))
        return fail(error, "%s is being recorded by another run; choose another name", path);
    if (!draft_open(&files->database, files->place) || !draft_open(&files->journal, files->place))
        return fail_to_write(path, errno, error);
    /* We hold this lock to the end, or a reader could hold up commits for as long as it liked. */
    vfs_lock(files->database.fd, F_WRLCK);
    return true;
}

void recording_files_close(struct recording_files *files)
{
    draft_close(&files->journal);
    draft_close(&files->database);
    g_clear_pointer(&files->place, place_free);
}

static char *name_of(const struct place *place, const char *ending, enum vfs_part part)
{
    return g_strconcat(place->at.name, ending, vfs_endings[part], NULL);
}

static void remove_parts(const struct place *place, const char *ending, enum vfs_part first)
{
    WITH_RIGHTS(place->rights);

    for (enum vfs_part part = first; part < PART_COUNT; part++) {
        g_autofree char *name = name_of(place, ending, part);

        unlinkat(place->at.folder, name, 0);
    }
}

static bool unlink_place(const struct place *place)
{
    WITH_RIGHTS(place->rights);

    return unlinkat(place->at.folder, place->at.name, 0) == 0;
}

bool recording_delete(const struct place *place)
{
    if (!unlink_place(place))
        return false;
    remove_parts(place, "", PART_JOURNAL);
    return true;
}

/* The journal moves too, since SQLite would apply it to whatever database has that name. */
static bool move(const struct place *place, const char *from, const char *to)
{
    WITH_RIGHTS(place->rights);

    for (enum vfs_part part = PART_DATABASE; part < PART_COUNT; part++) {
        g_autofree char *old = name_of(place, from, part);
        g_autofree char *new = name_of(place, to, part);

        if (renameat(place->at.folder, old, place->at.folder, new) == 0)
            continue;
        if (part == PART_DATABASE)
            return false;
        unlinkat(place->at.folder, new, 0);
    }
    return true;
}

static bool publish_as(struct recording_files *files, const char *ending)
{
    g_autofree char *journal = g_strconcat(ending, vfs_endings[PART_JOURNAL], NULL);

    remove_parts(files->place, ending, PART_JOURNAL);
    files->is_published = draft_publish(&files->database, ending);
    /* In /tmp another user may hold that name. Only a kill in mid-commit would miss it. */
    if (files->is_published)
        draft_publish(&files->journal, journal);
    return files->is_published;
}

/* Moves an earlier file aside. Returns why we cannot have its name, or NULL. */
static const char *clear_name(struct recording_files *files)
{
    g_auto(Lookup) existing = LOOKUP_NONE;

    if (is_being_recorded(files->place))
        return "another run took that name first";
    if (!find_existing(files->place, &existing) || !existing.file_status.st_size)
        return NULL;
    files->has_previous = move(files->place, "", ENDING_PREVIOUS);
    return files->has_previous ? NULL : g_strerror(errno);
}

bool recording_files_publish(struct recording_files *files)
{
    files->name_conflict = clear_name(files);
    if (files->name_conflict)
        g_snprintf(files->ending, sizeof(files->ending), "-%08x", g_random_int());
    if (files->has_previous)
        log_debug(LOG_FILES,
                  "%s: the earlier file waits under the ending " ENDING_PREVIOUS
                  " until this recording is whole",
                  files->place->path);
    return publish_as(files, files->ending);
}

/* SQLite blanks a journal's first bytes when it has no more need of it. */
static bool journal_is_needed(const struct draft *journal)
{
    char first = 0;

    return pread(journal->fd, &first, 1, 0) == 1 && first;
}

static bool has_name(const struct recording_files *files, const struct draft *draft,
                     enum vfs_part part)
{
    WITH_RIGHTS(files->place->rights);
    g_autofree char *name = name_of(files->place, files->ending, part);
    struct stat named;
    struct stat own;

    return fstatat(files->place->at.folder, name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           fstat(draft->fd, &own) == 0 && is_same_file(&named, &own);
}

bool recording_files_are_removed(const struct recording_files *files)
{
    struct stat status;

    return files->is_published && fstat(files->database.fd, &status) == 0 && !status.st_nlink;
}

const char *recording_files_finish(struct recording_files *files, bool is_whole)
{
    const struct place *place = files->place;
    const char *ending = files->is_published ? files->ending : NULL;

    if (has_name(files, &files->journal, PART_JOURNAL) && !journal_is_needed(&files->journal))
        remove_parts(place, files->ending, PART_JOURNAL);
    /* It was moved or removed, and its name may be another run's by now. */
    if (files->is_published && !has_name(files, &files->database, PART_DATABASE))
        return NULL;
    if (files->has_previous && is_whole) {
        remove_parts(place, ENDING_PREVIOUS, PART_DATABASE);
    } else if (files->has_previous) {
        if (files->is_published)
            ending = move(place, "", ENDING_PARTIAL) ? ENDING_PARTIAL : NULL;
        move(place, ENDING_PREVIOUS, "");
    }
    return ending;
}
