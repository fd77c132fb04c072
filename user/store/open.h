/* Opens a file that may be anything as a recording's database, or says what is wrong with it. */
#pragma once

#include "base/error.h"

#include <sqlite3.h>

/* With a read transaction open. `version` is that of the file's format. */
sqlite3 *recording_open_database(const char *path, int *version, GError **error);

bool fail_damaged(GError **error, const char *path, const char *detail);
