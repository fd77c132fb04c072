/* The report for a person at a terminal. */
#pragma once

#include "output/format.h"

report_writer write_text;
