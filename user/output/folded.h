/* Folded stacks, as flamegraph.pl and speedscope read them. */
#pragma once

#include "output/format.h"

report_writer write_folded;
