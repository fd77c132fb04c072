/* Finds where objects that we made ourselves keep a value that we know. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SAMPLE_COUNT 4

/* One object, and its text, or else its 32-bit number. */
struct sample {
    const void *handle;
    const char *text;
    uint32_t number;
};

/*
 * Prints KEY=OFFSET;OFFSET... for the shortest route that holds for every sample (see struct route
 * in gpu/opencl/layout.h), or nothing.
 */
void print_route(const char *key, const struct sample samples[SAMPLE_COUNT]);

/* Reads what is mapped of our own memory, and returns how much that was. */
size_t peek(uintptr_t address, void *buffer, size_t size);
