#include "event/event.h"

#include "base/clock.h"

void sink_warn(const struct sink *sink, struct catalog *catalog, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    sink_send(sink, &(struct event){.type = EVENT_WARNING,
                                    .time_ns = monotonic_ns(),
                                    .label = catalog_add_label(catalog, text)});
}
