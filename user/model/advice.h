/* What the rules for findings share. */
#pragma once

#include "model/report.h"

/* What a rule makes. It has nothing to say if it leaves the text empty. */
struct advice {
    GString *text;      /* the evidence, then what to try */
    uint64_t saving_ns; /* 0 if none can be given */
    uint64_t out_of_ns; /* the time beside which the saving must not be small; at first the run's */
    uint64_t seen_ns;   /* the part of the run that the evidence covers; at first all of it */
    const char *saver;  /* what would save that; at first "This", the advice */
    GPtrArray *texts;
    const void *evidence; /* as in struct finding */
};

/* A saving below this share is not worth a finding. */
#define SMALL_SHARE 0.05

void advise(struct advice *advice, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* These texts last as long as the advice. */
const char *time_text(struct advice *advice, uint64_t ns);
const char *count_text(struct advice *advice, uint64_t count);
/* Adds ", in inner < outer", or nothing without a stack. */
void advise_stack(struct advice *advice, const struct report *report, uint32_t stack,
                  uint32_t parent);

/* Adds "idle for N% of ….", with the figures of the device's verdict. */
void advise_idle_share(struct advice *advice, const struct device_use *device);
/* Adds a sentence on the step that kept the device idle, if one stands out. */
void advise_idle_step(struct advice *advice, const struct device_use *device);

/* The row with the highest score above 0. `matches`, unless NULL, gets how many have one. */
const struct row *best_row(const struct report *report, double (*score)(const struct row *),
                           unsigned *matches);

/* The saving of the finding on that topic; 0 if there is none. */
uint64_t saving_found(const struct report *report, const char *topic);

static inline const struct row *row_at(const struct report *report, guint index)
{
    return report->rows->pdata[index];
}

static inline double percent_of(uint64_t part, uint64_t whole)
{
    return whole ? 100 * (double)part / (double)whole : 0;
}
