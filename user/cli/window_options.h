/* --from and --to, for the commands that read recordings. */
#pragma once

#include <argp.h>

/* Its input is a struct replay_filter. */
extern const struct argp window_argp;
