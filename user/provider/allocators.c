#include "provider/allocators.h"

static const struct allocator c_functions[] = {
    {"malloc", .size = 1},
    {"calloc", .size = 2, .count = 1},
    {"realloc", .size = 2, .released = 1},
    {"reallocarray", .size = 3, .count = 2, .released = 1},
    {"posix_memalign", .size = 3, .destination = 1},
    {"aligned_alloc", .size = 2},
    {"memalign", .size = 2},
    {"valloc", .size = 1},
    {"pvalloc", .size = 1},
    {"free", .released = 1},
    {"free_sized", .released = 1},
    {"free_aligned_sized", .released = 1},
    {"mallocx", .size = 1},
    {"rallocx", .size = 2, .released = 1},
    {"dallocx", .released = 1},
    {"sdallocx", .released = 1},
};

/* jemalloc as Redis and Rust programs link it. */
static const char *const prefixes[] = {"", "je_", "_rjem_"};

/* The forms of operator new and delete, for objects and for arrays, mangled. */
static const struct allocator operator_new = {"operator new", .size = 1};
static const struct allocator operator_delete = {"operator delete", .released = 1};
static const char *const operators[] = {"_Znwm", "_Znam", "_ZdlPv", "_ZdaPv"};
static const char *const operator_parameters[] = {
    "",  "RKSt9nothrow_t",   "St11align_val_t", "St11align_val_tRKSt9nothrow_t",
    "m", "mSt11align_val_t",
};

static bool find_function(struct object *object, const char *start, const char *end,
                          struct symbol *symbol)
{
    g_autofree char *name = g_strconcat(start, end, NULL);

    return object_find_symbol(object, name, symbol) && object_function_at(object, symbol->address);
}

static bool is_glibc(struct object *object)
{
    struct symbol symbol;

    return g_strcmp0(object_soname(object), "libc.so.6") == 0 ||
           object_find_symbol(object, "_int_malloc", &symbol);
}

static void look_for(GArray *found, struct object *object, const char *start, const char *end,
                     const struct allocator *allocator)
{
    struct found_allocator entry = {.allocator = allocator};

    if (!find_function(object, start, end, &entry.symbol))
        return;
    for (guint index = 0; index < found->len; index++)
        if (g_array_index(found, struct found_allocator, index).symbol.address ==
            entry.symbol.address)
            return;
    /* glibc's only multiplies, and jumps to realloc. */
    if (g_str_equal(allocator->name, "reallocarray") && is_glibc(object))
        return;
    /*
     * glibc's calloc may leave through memset, where its own exits do not show the block, and it
     * never unwinds. Others get no such trust: operator new throws, and some take backtraces.
     */
    entry.needs_return_probe = g_str_equal(allocator->name, "calloc") && is_glibc(object);
    g_array_append_val(found, entry);
}

GArray *allocators_find(struct object *object)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof(struct found_allocator));

    for (size_t prefix = 0; prefix < G_N_ELEMENTS(prefixes); prefix++) {
        struct symbol symbol;

        /* A file with no malloc may still have a `free` that means something else. */
        if (!find_function(object, prefixes[prefix], "malloc", &symbol))
            continue;
        for (size_t index = 0; index < G_N_ELEMENTS(c_functions); index++)
            look_for(found, object, prefixes[prefix], c_functions[index].name, &c_functions[index]);
    }
    /* The C++ library's operators call malloc. An allocator's own go straight to its insides. */
    for (size_t index = 0; found->len > 0 && index < G_N_ELEMENTS(operators); index++) {
        bool is_new = g_str_has_prefix(operators[index], "_Zn");

        for (size_t form = 0; form < G_N_ELEMENTS(operator_parameters); form++)
            look_for(found, object, operators[index], operator_parameters[form],
                     is_new ? &operator_new : &operator_delete);
    }
    return found;
}
