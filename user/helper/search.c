#include "helper/search.h"

#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAX_POINTERS 4
#define SPAN 2048 /* how far into an object to look */
#define MAX_OBJECTS 50000
#define PAGE 4096

struct search {
    const struct sample *samples;
    unsigned offsets[MAX_POINTERS + 1];
    unsigned objects_left;
};

size_t peek(uintptr_t address, void *buffer, size_t size)
{
    size_t first = PAGE - address % PAGE < size ? PAGE - address % PAGE : size;
    struct iovec to = {buffer, size};
    struct iovec from[] = {{(void *)address, first}, {(void *)(address + first), size - first}};
    ssize_t done = address < PAGE ? 0 : process_vm_readv(getpid(), &to, 1, from, 2, 0);

    return done < 0 ? 0 : (size_t)done;
}

static bool holds_at(const struct sample *samples, char contents[][SPAN], size_t size,
                     size_t offset)
{
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        const void *wanted = samples[i].text ? (const void *)samples[i].text : &samples[i].number;
        size_t length = samples[i].text ? strlen(samples[i].text) + 1 : sizeof(uint32_t);

        if (offset + length > size || memcmp(contents[i] + offset, wanted, length) != 0)
            return false;
    }
    return true;
}

/* Text counts only where a pointer leads straight to it; further on lies a neighbour's memory. */
static bool find_value(struct search *search, char contents[][SPAN], size_t size, unsigned step)
{
    size_t end = search->samples[0].text ? 1 : size;

    for (size_t offset = 0; offset < end; offset += sizeof(uint32_t)) {
        search->offsets[step] = offset;
        if (holds_at(search->samples, contents, size, offset))
            return true;
    }
    return false;
}

static bool descend(struct search *search, const uintptr_t *objects, unsigned step,
                    unsigned pointers)
{
    char contents[SAMPLE_COUNT][SPAN];
    size_t size = SPAN;

    for (int i = 0; i < SAMPLE_COUNT && size; i++)
        size = peek(objects[i], contents[i], size);
    if (!size || !search->objects_left)
        return false;
    search->objects_left--;
    if (step == pointers)
        return find_value(search, contents, size, step);
    for (size_t offset = 0; offset + sizeof(uintptr_t) <= size; offset += sizeof(uintptr_t)) {
        uintptr_t next[SAMPLE_COUNT];

        for (int i = 0; i < SAMPLE_COUNT; i++)
            memcpy(&next[i], contents[i] + offset, sizeof(uintptr_t));
        search->offsets[step] = offset;
        if (descend(search, next, step + 1, pointers))
            return true;
    }
    return false;
}

void print_route(const char *key, const struct sample samples[SAMPLE_COUNT])
{
    struct search search = {.samples = samples, .objects_left = MAX_OBJECTS};
    uintptr_t handles[SAMPLE_COUNT];

    for (int i = 0; i < SAMPLE_COUNT; i++)
        handles[i] = (uintptr_t)samples[i].handle;
    for (unsigned pointers = 0; pointers <= MAX_POINTERS; pointers++) {
        if (!descend(&search, handles, 0, pointers))
            continue;
        printf("%s=", key);
        for (unsigned step = 0; step <= pointers; step++)
            printf("%u;", search.offsets[step]);
        putchar('\n');
        return;
    }
}
