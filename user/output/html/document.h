/* What every HTML page has: one offline file, with its data as JSON, the widgets and the flame
 * graph. */
#pragma once

#include "output/json.h"

/* Returns the open object that scripts know as DATA. `style` adds to the common sheet, or is NULL.
 */
struct json *document_begin(FILE *out, const char *style);

/* Frees `json`. The page's own scripts end with NULL, and run in their order. */
void document_end(FILE *out, struct json *json, const char *const *scripts);
