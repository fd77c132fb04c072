/* A slot holds a bucket's number above its count, and the slots are an open-addressed table. */
#include "model/histogram.h"

#define STEP_BITS 6U
#define STEPS (1U << STEP_BITS)
#define COUNT_BITS 52U
#define COUNT_MASK ((UINT64_C(1) << COUNT_BITS) - 1)
#define FIRST_CAPACITY 4U
/* Far more than an interval has, and far from the bits of a bucket's number. */
#define TEXT_COUNT_MAX (INT64_C(1) << 40)

static uint32_t bucket_number(uint64_t value)
{
    if (value < STEPS)
        return (uint32_t)value;
    uint32_t shift = 63U - (uint32_t)__builtin_clzll(value) - STEP_BITS;
    return shift * STEPS + (uint32_t)(value >> shift);
}

static struct bucket bucket_in(uint64_t slot)
{
    uint64_t number = slot >> COUNT_BITS;
    uint64_t shift = number < STEPS ? 0 : number / STEPS - 1;
    uint64_t low = (number - shift * STEPS) << shift;

    return (struct bucket){low, low + ((UINT64_C(1) << shift) - 1), slot & COUNT_MASK};
}

uint64_t histogram_floor(uint64_t value)
{
    return bucket_in((uint64_t)bucket_number(value) << COUNT_BITS).low;
}

/* Where the bucket is, or where it would go. */
static uint64_t *slot_of(const struct histogram *histogram, uint32_t number)
{
    uint32_t at = (uint32_t)(((uint64_t)(number * 0x9e3779b9U) * histogram->capacity) >> 32);

    while (histogram->slots[at] && histogram->slots[at] >> COUNT_BITS != number)
        at = (at + 1) & (histogram->capacity - 1);
    return &histogram->slots[at];
}

static void grow(struct histogram *histogram)
{
    g_autofree uint64_t *old = histogram->slots;
    uint32_t old_capacity = histogram->capacity;

    histogram->capacity = MAX(FIRST_CAPACITY, old_capacity * 2);
    histogram->slots = g_new0(uint64_t, histogram->capacity);
    for (uint32_t i = 0; i < old_capacity; i++)
        if (old[i])
            *slot_of(histogram, old[i] >> COUNT_BITS) = old[i];
}

static void add_to_bucket(struct histogram *histogram, uint32_t number, uint64_t count)
{
    if (histogram->used * 4 >= histogram->capacity * 3)
        grow(histogram);
    uint64_t *slot = slot_of(histogram, number);

    if (!*slot) {
        *slot = (uint64_t)number << COUNT_BITS;
        histogram->used++;
    }
    *slot += count;
    histogram->count += count;
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
    add_to_bucket(histogram, bucket_number(value), 1);
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    if (!into->capacity) {
        *into = *from;
        into->slots = g_memdup2(from->slots, from->capacity * sizeof(*from->slots));
        return;
    }
    for (uint32_t i = 0; i < from->capacity; i++)
        if (from->slots[i])
            add_to_bucket(into, from->slots[i] >> COUNT_BITS, from->slots[i] & COUNT_MASK);
}

void histogram_clear(struct histogram *histogram)
{
    g_free(histogram->slots);
    *histogram = (struct histogram){0};
}

/* It finds the power of two and then the step within it, which is quicker than sorting. */
struct bucket histogram_bucket_at(const struct histogram *histogram, uint64_t rank)
{
    uint64_t number = 0;

    for (int shift = STEP_BITS; shift >= 0; shift -= STEP_BITS) {
        uint64_t counts[STEPS] = {0};
        uint32_t digit = 0;

        for (uint32_t i = 0; i < histogram->capacity; i++) {
            uint64_t digits = histogram->slots[i] >> COUNT_BITS >> shift;

            counts[digits % STEPS] +=
                digits / STEPS == number ? histogram->slots[i] & COUNT_MASK : 0;
        }
        for (; digit + 1 < STEPS && counts[digit] < rank; digit++)
            rank -= counts[digit];
        number = number * STEPS + digit;
    }
    return bucket_in(*slot_of(histogram, (uint32_t)number));
}

static int lowest_first(const void *left, const void *right)
{
    return ((const struct bucket *)left)->low < ((const struct bucket *)right)->low ? -1 : 1;
}

GArray *histogram_buckets(const struct histogram *histogram)
{
    GArray *buckets = g_array_sized_new(FALSE, FALSE, sizeof(struct bucket), histogram->used);

    for (uint32_t i = 0; i < histogram->capacity; i++) {
        if (histogram->slots[i]) {
            struct bucket bucket = bucket_in(histogram->slots[i]);

            g_array_append_val(buckets, bucket);
        }
    }
    g_array_sort(buckets, lowest_first);
    return buckets;
}

char *histogram_text(const struct histogram *histogram)
{
    g_autoptr(GArray) buckets = histogram_buckets(histogram);
    GString *text = g_string_new("[");
    uint32_t next = 0;

    for (guint i = 0; i < buckets->len; i++) {
        const struct bucket *bucket = &g_array_index(buckets, struct bucket, i);
        uint32_t number = bucket_number(bucket->low);

        g_string_append(text, i ? "," : "");
        if (number > next)
            g_string_append_printf(text, "-%u,", number - next);
        g_string_append_printf(text, "%" G_GUINT64_FORMAT, bucket->count);
        next = number + 1;
    }
    return g_string_free(g_string_append_c(text, ']'), FALSE);
}

bool histogram_add_text(struct histogram *histogram, const char *text)
{
    if (!text || g_str_equal(text, "[]"))
        return text;
    for (int64_t number = 0; *text == (number ? ',' : '[');) {
        int64_t value = g_ascii_strtoll(text + 1, (char **)&text, 10);

        if (!value || value < -TEXT_COUNT_MAX || value > TEXT_COUNT_MAX ||
            number > bucket_number(UINT64_MAX))
            return false;
        if (value > 0)
            add_to_bucket(histogram, (uint32_t)number, (uint64_t)value);
        number += value > 0 ? 1 : -value;
        if (g_str_equal(text, "]"))
            return true;
    }
    return false;
}
