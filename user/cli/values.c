#include "cli/values.h"

#include "base/clock.h"
#include "cli/messages.h"
#include "process/comm.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_TIME_NS (3650.0 * 86400 * NS_PER_S)

void parse_command_line(const struct argp *argp, int argc, char **argv, void *input)
{
    g_autofree char *name = g_strconcat("kprof-bpf ", argv[0], NULL);
    char *command = argv[0];

    argp_err_exit_status = STATUS_USAGE;
    argv[0] = name;
    argp_parse(argp, argc, argv, ARGP_IN_ORDER, NULL, input);
    argv[0] = command;
}

void refuse_usage(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *message = g_strdup_vprintf(format, args);
    va_end(args);
    say("%s", message);
    g_free(message);
    exit(STATUS_USAGE);
}

static double unit_ns(const char *unit)
{
    static const struct {
        const char *names;
        double ns;
    } units[] = {
        {" ns nsec ", 1},
        {" us µs μs usec ", 1e3},
        {" ms msec ", 1e6},
        {"  s sec secs second seconds ", 1e9},
        {" m min mins minute minutes ", 60e9},
        {" h hr hour hours ", 3600e9},
        {" d day days ", 86400e9},
    };
    g_autofree char *lower = g_ascii_strdown(unit, -1);
    g_autofree char *word = g_strconcat(" ", lower, " ", NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (strstr(units[i].names, word))
            return units[i].ns;
    return NAN;
}

uint64_t time_value(const char *option, const char *text)
{
    g_autoptr(GRegex) term =
        g_regex_new("\\G\\s*([0-9]+\\.?[0-9]*|\\.[0-9]+)\\s*([^\\s0-9.]*)\\s*", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    double ns = 0;
    int end = 0;

    if (g_utf8_validate(text, -1, NULL))
        g_regex_match(term, text, 0, &match);
    for (; match && g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *number = g_match_info_fetch(match, 1);
        g_autofree char *unit = g_match_info_fetch(match, 2);

        g_match_info_fetch_pos(match, 0, NULL, &end);
        /* Only the last number may go without a unit, or "1.5.2" would be a sum. */
        ns += !*unit && text[end] ? NAN : g_ascii_strtod(number, NULL) * unit_ns(unit);
    }
    if (!end || text[end] || isnan(ns))
        refuse_usage("%s: '%s' is not a time; write it like 10, 1.5s, 250ms or 2m", option, text);
    if (ns > LONGEST_TIME_NS)
        refuse_usage("%s: '%s' is too long; the limit is ten years", option, text);
    return (uint64_t)llround(ns);
}

uint64_t count_value(const char *option, const char *text, uint64_t least, uint64_t most)
{
    g_autoptr(GString) digits = g_string_new(text);
    guint64 count = 0;

    if (g_regex_match_simple("^\\s*[0-9]{1,3}([,_][0-9]{3})+\\s*$", text, G_REGEX_RAW, 0)) {
        g_string_replace(digits, ",", "", 0);
        g_string_replace(digits, "_", "", 0);
    }
    if (!g_ascii_string_to_unsigned(g_strstrip(digits->str), 10, least, most, &count, NULL))
        refuse_usage("%s: '%s' is not a whole number from %" PRIu64 " to %" PRIu64, option, text,
                     least, most);
    return count;
}

bool is_size_value(const char *text, uint64_t *bytes)
{
    static const char prefixes[] = "kmgt";
    g_autoptr(GRegex) form =
        g_regex_new("^\\s*([0-9]{1,6}(?:\\.[0-9]+)?)\\s*(?!m\\s*$)(?i)([kmgt])(i?)b?\\s*$",
                    G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    if (!g_regex_match(form, text, 0, &match))
        return false;
    g_auto(GStrv) parts = g_match_info_fetch_all(match);
    double power = (double)(strchr(prefixes, g_ascii_tolower(parts[2][0])) - prefixes + 1);

    *bytes = (uint64_t)(g_ascii_strtod(parts[1], NULL) * pow(parts[3][0] ? 1024 : 1000, power));
    return true;
}

double percent_value(const char *option, const char *text)
{
    if (!g_regex_match_simple("^\\s*([0-9]{1,9}(\\.[0-9]*)?|\\.[0-9]+)\\s*%?\\s*$", text,
                              G_REGEX_RAW, 0))
        refuse_usage("%s: '%s' is not a percentage; write it like 10 or 2.5%%", option, text);
    return g_ascii_strtod(text, NULL);
}

void verbose_value(const char *text)
{
    g_autoptr(GError) error = NULL;

    if (!start_debug_log(text, &error))
        refuse_usage("%s", error->message);
}

bool returns_are_fast(const char *text)
{
    if (g_ascii_strcasecmp(text, "fast") != 0 && g_ascii_strcasecmp(text, "safe") != 0)
        refuse_usage("--returns: '%s' is neither safe nor fast", text);
    return g_ascii_strcasecmp(text, "fast") == 0;
}

void comm_value(GArray *globs, const char *text)
{
    g_autoptr(GError) error = NULL;

    if (!comm_add_glob(globs, text, &error))
        refuse_usage("-n: %s", error->message);
}
