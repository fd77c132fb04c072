/* What the files that implement object.h share. */
#pragma once

#include "sym/arch.h"
#include "sym/object.h"

/* No real symbol or string table comes near this. */
#define TABLE_MAX_BYTES (UINT64_C(1) << 30)

/* Addresses and sizes from the dynamic section; 0 where it has none. */
struct dynamic_tables {
    uint64_t symbols;
    uint64_t strings;
    uint64_t versions;
    uint64_t gnu_hash;
    uint64_t soname;         /* among the strings */
    uint64_t relocations[2]; /* the general ones, and those of the PLT */
    uint64_t relocation_bytes[2];
};

struct object {
    gatomicrefcount references;
    int fd;
    int root_fd; /* -1 where the target's root is ours */
    Elf *elf;
    char *path;
    char *soname;
    char *build_id;
    bool is_go;
    GArray *segments;     /* GElf_Phdr, the loaded ones */
    uint64_t frame_index; /* the address of .eh_frame_hdr, or 0 */
    struct dynamic_tables dynamic;
    GStringChunk *names;

    /* The rest is filled in when first needed. */
    bool sought_debug_file;
    int debug_fd;
    Elf *debug_elf;
    GArray *functions; /* struct symbol */
    GArray *variables;
    GArray *usdts;
    GData *attachments; /* what other files of this folder have worked out about the object */
};

/* A string at that address, cut at `size` - 1 bytes. */
bool object_read_string(const struct object *object, uint64_t address, char *text, size_t size);

/* As many of `size` bytes as the segment holds. */
size_t object_read_some(const struct object *object, uint64_t address, void *buffer, size_t size);

/* NULL for a section that is absent, empty or absurdly large. */
Elf_Data *elf_section_data(Elf_Scn *section);
char *elf_build_id(Elf *elf);
