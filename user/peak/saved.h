/* The peaks that were last measured, kept for the reports of later runs. */
#pragma once

#include "base/error.h"
#include "event/event.h"

/* $KPROF_PEAKS, or else a file in the home of the user behind sudo. Free with g_free. */
char *peaks_path(void);

/* Replaces the entry of that device and keeps the others. Call it as the file's owner. */
bool peaks_save(const char *path, const char *device, const struct peak_event *peak,
                GError **error);

/* Sends an EVENT_PEAK for each saved device, or a warning if the file cannot be used. */
void peaks_send(struct catalog *catalog, const struct sink *sink);
