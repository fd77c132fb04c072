#include "output/flame/flame.h"

#include <math.h>

static const struct {
    const char *title;
    uint32_t from;
    uint32_t to;
} kinds[FLAME_KIND_COUNT] = {
    [FLAME_PLAIN] = {NULL, 0xd3d8e0, 0xc8ced8},
    [FLAME_NATIVE] = {"native code", 0xfcd98f, 0xf9b571},
    [FLAME_LINUX] = {"Linux kernel", 0xd5dca0, 0xc0ca80},
    [FLAME_PYTHON] = {"Python", 0xb4d7f8, 0x8dbcf0},
    [FLAME_MARKER] = {"marker", 0xf8c0dd, 0xf0a0ca},
    [FLAME_FUNCTION] = {"timed function", 0xfa9c7e, 0xf58272},
    [FLAME_API] = {"GPU call", 0xd2c4fa, 0xb8a4f4},
    [FLAME_PROBE_COST] = {"self time " MOSTLY_PROBES, 0xcdb9a5, 0xbba38c},
    [FLAME_TRANSFER] = {"transfer", 0x95e4e6, 0x68cfda},
    [FLAME_KERNEL] = {"GPU kernel", 0xade69a, 0x7bd38d},
    [FLAME_RUNNABLE] = {"waiting for a CPU", 0xf7ec55, 0xf2e53f},
    [FLAME_BLOCKED] = {"blocked", 0x9fa6f0, 0x8f97ea},
    [FLAME_PLUMBING] = {"runtime plumbing", 0xe9e4da, 0xded8cc},
};

static uint32_t blend(uint32_t from, uint32_t to, double share)
{
    uint32_t color = 0;

    for (unsigned shift = 0; shift < 24; shift += 8) {
        double channel = (from >> shift & 0xff) * (1 - share) + (to >> shift & 0xff) * share;

        color |= (uint32_t)lround(channel) << shift;
    }
    return color;
}

const char *flame_kind_title(enum flame_kind kind)
{
    return kinds[kind].title;
}

uint32_t flame_kind_color(enum flame_kind kind)
{
    return blend(kinds[kind].from, kinds[kind].to, 0.5);
}

uint32_t flame_label_color(const struct flame_label *label)
{
    /* The multiplication spreads names that differ in their last letter only. */
    uint32_t hash = g_str_hash(label->name) * 2654435761U;

    return blend(kinds[label->kind].from, kinds[label->kind].to, (double)hash / UINT32_MAX);
}

uint32_t flame_change_color(double before, double after)
{
    double change = before == after ? 0 : (after - before) / MAX(before, after);

    return blend(0xe6e8ec, change > 0 ? 0xf8695c : 0x5c9df5, fabs(change));
}
