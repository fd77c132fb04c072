/*
 * A latency histogram with 64 buckets to each power of two, so that a bucket's middle is within
 * 0.8% of every value in it. Only buckets in use take memory. All zeros is an empty one.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct histogram {
    uint64_t *slots;
    uint64_t count;
    uint32_t capacity;
    uint32_t used;
};

struct bucket {
    uint64_t low; /* both ends belong to it */
    uint64_t high;
    uint64_t count;
};

void histogram_add(struct histogram *histogram, uint64_t value);
void histogram_merge(struct histogram *into, const struct histogram *from);
void histogram_clear(struct histogram *histogram);

/* Where the bucket of that value begins. */
uint64_t histogram_floor(uint64_t value);
/* The buckets in use (struct bucket), lowest first. */
GArray *histogram_buckets(const struct histogram *histogram);
/* The bucket of the value of that rank, from 1 to histogram.count. */
struct bucket histogram_bucket_at(const struct histogram *histogram, uint64_t rank);

/*
 * As recordings hold it: a JSON array of the buckets' counts, lowest first, in which -N stands for
 * N empty buckets. Free with g_free.
 */
char *histogram_text(const struct histogram *histogram);
/* Adds such a text, which may be anything. False if it is none; a part may have been added. */
bool histogram_add_text(struct histogram *histogram, const char *text);
