#pragma once

#include <sqlite3.h>

/* Makes the tables and views of a recording in an empty database. Returns SQLite's result code. */
int recording_create_schema(sqlite3 *database);
