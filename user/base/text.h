/* Making a target's text safe to show, and figures easy to read. Results are freed with g_free. */
#pragma once

#include <stdint.h>

/* Valid UTF-8 in which control and direction-changing characters are written as escapes. */
char *text_printable(const char *text);

/* Three significant digits and a unit: "11.5 ms", "3.40 GB". */
char *text_duration(double ns);
char *text_bytes(double bytes);

/* With thousands separators: "1,234,567". */
char *text_count(uint64_t count);
