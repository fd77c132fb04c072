#include "base/error.h"

static GQuark own_domain(void)
{
    return g_quark_from_static_string("kprof-bpf");
}

enum exit_status error_status(const GError *error)
{
    if (error->domain == G_OPTION_ERROR)
        return STATUS_USAGE;
    return error->domain == own_domain() ? (enum exit_status)error->code : STATUS_FAILED;
}

static void set_error(GError **error, enum exit_status status, const char *format, va_list args)
{
    g_propagate_error(error, g_error_new_valist(own_domain(), (int)status, format, args));
}

bool fail(GError **error, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    set_error(error, STATUS_FAILED, format, args);
    va_end(args);
    return false;
}

bool fail_usage(GError **error, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    set_error(error, STATUS_USAGE, format, args);
    va_end(args);
    return false;
}
