/* Option values as people type them. Each ends the program with one line if the text is bad. */
#pragma once

#include <argp.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Parses a subcommand's arguments, naming it "kprof-bpf COMMAND" in its help. */
void parse_command_line(const struct argp *argp, int argc, char **argv, void *input);

G_NORETURN void refuse_usage(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* "10" (seconds), "1.5s", "250 ms", "2m", "1h30m"; in nanoseconds. */
uint64_t time_value(const char *option, const char *text);

/* "1000", "1,000" or "1_000", from `least` to `most`. */
uint64_t count_value(const char *option, const char *text, uint64_t least, uint64_t most);

/* Whether it has a unit of size, as in "500MB", "2 GiB" or "64k"; "5m" has that of a time. */
bool is_size_value(const char *text, uint64_t *bytes);

/* Of --verbose, which takes effect at once. `text` may be NULL. */
void verbose_value(const char *text);

/* "10", "2.5%". */
double percent_value(const char *option, const char *text);

/* Of --returns: "safe" or "fast". */
bool returns_are_fast(const char *text);

/* For -n: adds to the globs of process/comm.h. */
void comm_value(GArray *globs, const char *text);
