/*
 * Which files a process has mapped, and how. A probe belongs to a file, but whether it is safe and
 * whether it fires depend on this.
 */
#pragma once

#include "elf/object_cache.h"

#include <sys/types.h>

enum mapping_kind {
    MAPPING_PLAIN, /* private and read-only, as a loader leaves code */
    MAPPING_WRITABLE,
    MAPPING_SHARED,
    MAPPING_MOVED,  /* a copy, as for huge pages, in the place of the file's code */
    MAPPING_ABSENT, /* was code, of a file that is still loaded */
};

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    struct object *object; /* NULL for anonymous code and for files that are not ELF */
    char *unreadable;      /* the path of a file that could not be opened; otherwise NULL */
    uint64_t device;       /* these two as the kernel lists them */
    uint64_t inode;
    enum mapping_kind kind;
    int denial;      /* the errno value of an unreadable one */
    bool is_kernels; /* such as [vdso] or [uprobes] */
};

struct address_range {
    uint64_t start;
    uint64_t end;
};

/* Lists of struct mapping, by address. Each holds a reference to its object. */
struct address_space {
    GArray *code;
    GArray *data; /* where files of `code` are also mapped privately and read-only, to be read */
};

/*
 * Right for deleted and replaced files, for containers, and after the main thread has exited.
 * `known` is the `code` that was last read from this program, or NULL.
 */
bool address_space_read(pid_t pid, struct object_cache *cache, const GArray *known,
                        struct address_space *space, GError **error);
void address_space_clear(struct address_space *space);

/* Its `code` alone; NULL with an error if the process cannot be read. */
GArray *process_mappings(pid_t pid, struct object_cache *cache, GError **error);

/* The one that holds the address, or NULL. */
const struct mapping *mapping_at(const GArray *mappings, uint64_t address);

/* What was added to the file's own addresses when its code was mapped. */
uint64_t mapping_bias(const struct mapping *mapping);

/* The pages of that file's segments that have all of `flags` (PF_X, or 0), and those in between. */
struct address_range mapping_image(const struct mapping *mapping, uint32_t flags);

static inline bool range_overlaps(struct address_range range, uint64_t start, uint64_t end)
{
    return start < range.end && range.start < end;
}

static inline bool range_holds(struct address_range range, uint64_t start, uint64_t end)
{
    return range.start <= start && end <= range.end;
}
