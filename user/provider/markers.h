/* Spans that a program marks itself: with kprof.h, or with the USDT probes that --usdt names. */
#pragma once

#include "provider/provider.h"

extern const struct provider markers_provider;
