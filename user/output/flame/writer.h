/* The flame graph of a report, as SVG. */
#pragma once

#include "output/format.h"

report_writer write_svg;
