/* The page's timeline: its data, and the script and style that show it. */
#pragma once

#include "output/format.h"

/* For a page's list of scripts. They give timelineSection(). */
#define TIMELINE_SCRIPTS                                                                           \
    timeline_run_js, timeline_lanes_js, timeline_details_js, timeline_picture_js, timeline_view_js
extern const char timeline_run_js[], timeline_lanes_js[], timeline_details_js[],
    timeline_picture_js[], timeline_view_js[];
extern const char timeline_style[];

/* Writes null for no timeline. */
void timeline_json(struct json *json, const char *key, const struct timeline *timeline,
                   const struct report *report);
