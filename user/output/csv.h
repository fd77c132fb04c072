/* The table of operations as CSV (RFC 4180). */
#pragma once

#include "output/format.h"

report_writer write_csv;
