#include "library.h"

#include <dlfcn.h>
#include <stddef.h>

struct cupti cupti;

/*
 * A copy that the program has loaded comes first, since it suits the driver. The fields that we
 * read lie at the same offsets in the records of both major versions.
 */
static void *open_library(void)
{
    static const char *const names[] = {"libcupti.so.13", "libcupti.so.12"};
    static const int modes[] = {RTLD_NOLOAD, 0};

    for (size_t mode = 0; mode < sizeof(modes) / sizeof(*modes); mode++) {
        for (size_t name = 0; name < sizeof(names) / sizeof(*names); name++) {
            void *library = dlopen(names[name], RTLD_LAZY | modes[mode]);

            if (library)
                return library;
        }
    }
    return NULL;
}

const char *cupti_load(void)
{
    static const struct {
        const char *name;
        void **pointer;
    } functions[] = {
#define ROW(function) {#function, (void **)&cupti.function},
        CUPTI_FUNCTIONS(ROW)
#undef ROW
    };
    void *library = open_library();

    if (!library)
        return "neither libcupti.so.13 nor libcupti.so.12 can be loaded; add its folder to the "
               "program's LD_LIBRARY_PATH";
    for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); i++)
        if (!(*functions[i].pointer = dlsym(library, functions[i].name)))
            return "the libcupti that was found lacks a function; use that of CUDA 12 or 13";
    return NULL;
}
