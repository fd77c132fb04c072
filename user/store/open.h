/* Opens a file that may be anything as a recording's database, or says what is wrong with it. */
#pragma once

#include "base/error.h"
#include "base/place.h"
#include "store/vfs.h"

struct database {
    sqlite3 *connection; /* with a read transaction open */
    int version;         /* of the file's format */
    struct vfs *vfs;
    int fds[PART_COUNT];
};

/* Changes nothing on disk. It fails for a NULL place. Either way, close it afterwards. */
bool database_open(struct database *database, const struct place *place, GError **error);
void database_close(struct database *database);

bool fail_damaged(GError **error, const char *path, const char *detail);
