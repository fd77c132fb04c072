/* A recording as one of the output formats. */
#pragma once

#include "output/format.h"

path_starter recording_start;
