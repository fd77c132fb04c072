/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Matches a process's name against a glob, in BPF and in the tool alike. BPF must decide by itself:
 * a daemon has forked, and its first process has gone, before the tool could answer.
 */
#pragma once

#include "records.h"

#define KP_MAX_COMM_GLOBS 32

struct kp_comm {
    char text[KP_NAME_BYTES];
};

/* An automaton. Bit N of its state says that N of the glob's bytes, stars apart, have matched. */
struct kp_comm_glob {
    __u16 entered_by[256]; /* for each byte, the states that it leads to from the one before */
    __u16 stars;           /* the states that any byte keeps */
    __u16 end;
};

KP_INLINE int kp_comm_matches(const struct kp_comm_glob *glob, const struct kp_comm *name)
{
    __u32 state = 1;

    for (int i = 0; i < KP_NAME_BYTES - 1 && name->text[i]; i++)
        state = (state << 1 & glob->entered_by[(__u8)name->text[i]]) | (state & glob->stars);
    return (state & glob->end) != 0;
}
