/* Finds the files that ship with the tool, in the build folder or wherever it was installed. */
#pragma once

/* The absolute path of ../lib/kprof-bpf/NAME or ./NAME, seen from the program; NULL if absent. */
char *installed_file(const char *name);
