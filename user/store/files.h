/*
 * The files of a recording that is being written. It takes its name early, to outlast a SIGKILL, so
 * an earlier file of that name waits beside it, and comes back if the new one cannot be finished.
 */
#pragma once

#include "base/draft.h"

#define ENDING_PREVIOUS "-previous"
#define ENDING_PARTIAL "-partial"

struct recording_files {
    struct place *place;
    struct draft database;
    struct draft journal;
    bool is_published;
    bool has_previous;
    const char *name_conflict; /* why it could not have its name, or NULL */
    char ending[16];           /* what it then has after that name */
};

/* Either way, close them afterwards. */
bool recording_files_open(struct recording_files *files, const char *path, GError **error);
void recording_files_close(struct recording_files *files);

bool is_being_recorded(const struct place *place);
/* Deletes the recording that is there, with its journal. Sets errno if it fails. */
bool recording_delete(const struct place *place);

/* Sets errno if it fails. */
bool recording_files_publish(struct recording_files *files);

/* Whether someone has deleted the file since it was published. */
bool recording_files_are_removed(const struct recording_files *files);

/* After sqlite3_close: drops or restores the earlier file. Gives the new one's ending, or NULL. */
const char *recording_files_finish(struct recording_files *files, bool is_whole);
