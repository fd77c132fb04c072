/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Fixed-width types for the headers that BPF and user space share. */
#ifndef KPROF_TYPES_H
#define KPROF_TYPES_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

#endif
