#include "cli/window_options.h"

#include "cli/values.h"
#include "store/replay.h"

enum {
    OPTION_FROM = 0x780,
    OPTION_TO,
};

static const struct argp_option option_table[] = {
    {"from", OPTION_FROM, "TIME", 0, "Only what began at least TIME after the start", 1},
    {"to", OPTION_TO, "TIME", 0, "Only what began at most TIME after the start", 1},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct replay_filter *filter = state->input;

    switch (key) {
    case OPTION_FROM:
        filter->has_from = true;
        filter->from_ns = time_value("--from", text);
        break;
    case OPTION_TO:
        filter->to_ns = time_value("--to", text);
        break;
    case ARGP_KEY_END:
        if (filter->to_ns <= filter->from_ns)
            refuse_usage("--to must be later than %s", filter->has_from ? "--from" : "the start");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp window_argp = {.options = option_table, .parser = parse_option};
