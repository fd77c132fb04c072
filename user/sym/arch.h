/* What an architecture supplies. Only x86-64 does, in x86/. */
#pragma once

#include "sym/object.h"

#define ARCH_NAME "x86-64"
#define ARCH_ELF_MACHINE EM_X86_64

/* Reads the assembler operand of a USDT argument, for the probe at `address`. */
bool arch_parse_operand(struct object *object, uint64_t address, const char *operand,
                        struct kp_fetch *fetch);
