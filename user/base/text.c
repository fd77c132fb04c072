#include "base/text.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>

char *text_printable(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *out = g_string_new(NULL);

    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        GUnicodeType type = g_unichar_type(character);

        if (type == G_UNICODE_CONTROL)
            g_string_append_printf(out, "\\x%02x", character);
        else if (type == G_UNICODE_FORMAT || type == G_UNICODE_LINE_SEPARATOR ||
                 type == G_UNICODE_PARAGRAPH_SEPARATOR || (character & 0xfffe) == 0xfffe)
            g_string_append_printf(out, "\\u%04x", character);
        else
            g_string_append_unichar(out, character);
    }
    return g_string_free(out, FALSE);
}

static char *scaled(double value, const char *const *units, size_t unit_count)
{
    size_t unit = 0;

    while (fabs(value) >= 999.5 && unit + 1 < unit_count) {
        value /= 1000;
        unit++;
    }
    int decimals = fabs(value) < 9.995 ? 2 : fabs(value) < 99.95;
    return g_strdup_printf("%.*f %s", unit ? decimals : 0, value, units[unit]);
}

char *text_duration(double ns)
{
    static const char *const units[] = {"ns", "µs", "ms", "s"};

    return scaled(ns, units, G_N_ELEMENTS(units));
}

char *text_bytes(double bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB"};

    return scaled(bytes, units, G_N_ELEMENTS(units));
}

char *text_count(uint64_t count)
{
    GString *out = g_string_new(NULL);

    g_string_printf(out, "%" PRIu64, count);
    for (gssize at = (gssize)out->len - 3; at > 0; at -= 3)
        g_string_insert_c(out, at, ',');
    return g_string_free(out, FALSE);
}
