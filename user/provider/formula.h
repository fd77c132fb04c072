/* Arithmetic over a call's arguments, as typed after --flops, --read-bytes and --write-bytes. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define FORMULA_MAX_LENGTH 1000
#define FORMULA_MAX_DEPTH 32
#define FORMULA_ARGUMENTS 16

/* Inputs 0 to 15 are the arguments. */
enum formula_input {
    INPUT_RESULT = FORMULA_ARGUMENTS,
    INPUT_ITEMS,
    INPUT_COUNT,
};

#define INPUT_BIT(input) (1U << (input))
#define ARGUMENT_BITS (INPUT_BIT(FORMULA_ARGUMENTS) - 1)

struct formula_inputs {
    uint64_t values[INPUT_COUNT];
    uint32_t known; /* the INPUT_BIT of each value that is filled in */
};

struct formula;

/* The error quotes the text and points at the place. */
struct formula *formula_parse(const char *text, GError **error);
void formula_free(struct formula *formula);

/* The INPUT_BIT of each input that it reads. */
uint32_t formula_needs(const struct formula *formula);

/* NaN if an input that it needs is not known. */
double formula_evaluate(const struct formula *formula, const struct formula_inputs *inputs);
