#include "output/timeline/timeline.h"

const char timeline_run_js[] = {
#include "output/timeline/run.js.inc"
};

const char timeline_lanes_js[] = {
#include "output/timeline/lanes.js.inc"
};

const char timeline_details_js[] = {
#include "output/timeline/details.js.inc"
};

const char timeline_picture_js[] = {
#include "output/timeline/picture.js.inc"
};

const char timeline_view_js[] = {
#include "output/timeline/view.js.inc"
};

const char timeline_style[] = {
#include "output/timeline/timeline.css.inc"
};
