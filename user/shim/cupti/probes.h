/* The probes that the parts of this library share. */
#pragma once

#define KP_SHIM_SENDER
#include "kprof/shim.h"

#define EXPORTED __attribute__((visibility("default")))

/* Weak, so that the files' copies become one. */
__attribute__((weak)) KP_SHIM_SEMAPHORE(kprof_cuda, submit);
__attribute__((weak)) KP_SHIM_SEMAPHORE(kprof_cuda, complete);
__attribute__((weak)) KP_SHIM_SEMAPHORE(kprof_cuda, range_begin);
__attribute__((weak)) KP_SHIM_SEMAPHORE(kprof_cuda, range_end);
__attribute__((weak)) KP_SHIM_SEMAPHORE(kprof_cuda, notice);

/* Tells a listening tool's user. */
static inline void send_notice(const char *text)
{
    KP_SHIM_SEND(kprof_cuda, notice, text);
}
