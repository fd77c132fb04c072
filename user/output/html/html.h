/* The report as one web page that needs no network. */
#pragma once

#include "output/format.h"

report_writer write_html;
