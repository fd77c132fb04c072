/* The timeline, in the Chrome trace format, written while the events come. */
#pragma once

#include "output/format.h"

stream_starter start_trace;
