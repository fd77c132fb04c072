/* Adds up one device's idle time by cause. */
#pragma once

#include "model/report.h"
#include "model/table.h"

/* Each cause has a sum for each of these parts of the run. */
enum run_part {
    PART_WHOLE,
    PART_IN_USE,  /* from the first command to the last */
    PART_LATEST,  /* since the program last prepared new work */
    PART_BUSIEST, /* of the earlier such parts, the one with the most commands */
    PART_COUNT,
};

struct idle_place {
    enum idle_kind kind;
    uint32_t operation;
    uint32_t stack;
    uint32_t parent;
    enum wait_reason reason;
    bool is_estimate;
    bool may_hold_waits;
};

struct idle_tally;

/* What one gap added to one cause. Those of IDLE_SAMPLED only divide an earlier part. */
struct idle_part {
    uint32_t cause;
    enum idle_kind kind;
    uint64_t ns;
};

/* Its times are on the run clock's axis. */
struct charged_gap {
    uint64_t from_ns;
    uint64_t to_ns;
    bool is_between_commands;
    uint32_t device; /* the index among the report's */
    const struct idle_causes *causes;
    const struct idle_part *parts;
    guint count;
};

typedef void gap_listener(void *self, const struct charged_gap *gap);

struct gap_watch {
    gap_listener *tell; /* NULL if nobody listens */
    void *self;
    uint32_t device;
};

struct idle_causes {
    const struct catalog *catalog;
    struct keyed_table tallies;
    struct idle_tally *recent[IDLE_KIND_COUNT];
    enum run_part last_part; /* what is added counts for the parts up to this one */
    uint32_t latest_call;    /* where the last search of the calls ended */
    uint64_t forgotten;      /* how often IDLE_FORGOTTEN was charged */
    struct gap_watch watch;  /* a copy has none */
    GArray *gap_parts;       /* struct idle_part, while it is watched */
};

struct idle_causes idle_causes_new(const struct catalog *catalog);
struct idle_causes idle_causes_copy(const struct idle_causes *causes);
void idle_causes_clear(struct idle_causes *causes);

struct idle_tally *idle_causes_add(struct idle_causes *causes, const struct idle_place *exact,
                                   uint64_t ns);
/* It adds no time, but says where some of that of `running` went. */
void idle_causes_add_sample(struct idle_causes *causes, struct idle_tally *running,
                            const struct event *sample);

/* Tells the watch of all that was added since the last gap. */
void idle_causes_end_gap(struct idle_causes *causes, uint64_t from_ns, uint64_t to_ns,
                         bool is_between_commands);
/* What idle_causes_list would give if there had been only the gap with these parts. */
GArray *idle_causes_of_gap(const struct idle_causes *all, const struct idle_part *parts,
                           guint count, const struct report *report);

uint64_t idle_causes_total_ns(const struct idle_causes *causes);

/* Empties PART_LATEST, which may first become PART_BUSIEST. */
void idle_causes_begin_part(struct idle_causes *causes, bool was_busiest);

/* The struct idle_cause, largest first, with the sums of `steady` as their steady_ns. */
GArray *idle_causes_list(const struct idle_causes *causes, enum run_part steady,
                         const struct report *report);
void idle_causes_report_limits(const struct idle_causes *causes, struct report *report);
