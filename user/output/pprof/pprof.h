/* Stacks in the format of pprof: a protocol buffer in gzip. */
#pragma once

#include "output/format.h"

report_writer write_pprof;
