/*
 * Reads the symbol tables, and finds symbols by address or by name. Small tables are read at once.
 * Large ones stay in their file, where names are sought, and their functions are listed only when
 * an address is asked about.
 */
#include "elf/object_private.h"
#include "elf/symbol_sort.h"

#include <unistd.h>

#define VERSION_HIDDEN 0x8000
#define MAX_ABSENT_EXPORTS 64
#define MAX_HASH_CHAIN 256
/* Names can share their bytes. Together they may be this many times as large as their tables. */
#define NAME_SHARING 8
/* How far back to look for a function that encloses a smaller one. */
#define MAX_NESTED_SYMBOLS 16
#define SEARCH_UNITS 1024
#define SYMBOLS_A_UNIT 16
/* Each search reads a table of names through, so after so many it is kept instead. */
#define MAX_SEARCHES 32
#define BATCH 1024
/* While aliases are put in order, a table up to this size is read at once, which is quicker. */
#define BORROWED_TABLE_BYTES (4 << 20)

static bool is_function(const Elf64_Sym *entry)
{
    return ELF64_ST_TYPE(entry->st_info) == STT_FUNC ||
           ELF64_ST_TYPE(entry->st_info) == STT_GNU_IFUNC;
}

static bool is_defined(const Elf64_Sym *entry)
{
    return entry->st_shndx != SHN_UNDEF && entry->st_shndx != SHN_ABS && entry->st_value &&
           (is_function(entry) || ELF64_ST_TYPE(entry->st_info) == STT_OBJECT);
}

static struct symbol make_symbol(const Elf64_Sym *entry, const char *name, bool is_exported)
{
    return (struct symbol){
        .name = name,
        .address = entry->st_value,
        .size = MIN(entry->st_size, UINT32_MAX),
        .is_ifunc = ELF64_ST_TYPE(entry->st_info) == STT_GNU_IFUNC,
        .is_exported = is_exported,
    };
}

static bool is_default_version(const struct object *object, uint64_t index)
{
    Elf64_Versym version = 0;

    if (object->dynamic.versions)
        object_read(object, object->dynamic.versions + index * sizeof version, &version,
                    sizeof version);
    return !(version & VERSION_HIDDEN);
}

static struct symbol_table *table_of(struct object *object, const struct symbol *symbol)
{
    return symbol->is_exported ? &object->exported : &object->local;
}

static bool is_intact(struct object *object, const struct symbol_table *table)
{
    if (string_table_is_intact(&table->names))
        return true;
    object_omit(object, "it was written over while in use, so some of its names are unknown");
    return false;
}

static uint64_t whole_name_room(const struct object *object)
{
    return NAME_SHARING * (object->exported.size + object->exported.names.size +
                           object->local.size + object->local.names.size);
}

/* The name's length without a version, which is 0 once the names have taken all their room. */
static size_t measure_name(struct object *object, const char *name, uint64_t *room)
{
    size_t length = strnlen(name, MAX_SYMBOL_NAME_BYTES);
    const char *version = object->is_go ? NULL : memchr(name, '@', length);

    *room -= MIN(length, *room);
    if (*room)
        return version ? (size_t)(version - name) : length;
    object_omit(object,
                "its symbols' names are far longer than its tables, and only some were read");
    return 0;
}

/* A copy, if one is needed, goes in `store`. */
static const char *read_name(struct object *object, const struct symbol *symbol,
                             GStringChunk *store)
{
    const struct string_table *names = &table_of(object, symbol)->names;
    struct string_window window;

    if (!object->name_room)
        return "";
    window.size = 0;
    const char *name = string_table_name(names, symbol->name_at, &window);
    size_t length = measure_name(object, name, &object->name_room);

    return name[length] || !names->bytes ? g_string_chunk_insert_len(store, name, (gssize)length)
                                         : name;
}

const char *object_symbol_name(struct object *object, const struct symbol *symbol)
{
    struct symbol *own = (struct symbol *)symbol;
    const struct symbol_table *table = table_of(object, symbol);

    if (!symbol->name_at)
        return symbol->name;
    if (table->names.bytes || is_intact(object, table))
        own->name = read_name(object, symbol, object->names);
    own->name_at = 0;
    return symbol->name;
}

enum symbol_kind {
    FUNCTIONS,
    VARIABLES
};

/* Their names are unread. It reads around libelf, which would keep the table in memory. */
static void visit_entries(struct object *object, const struct symbol_table *table,
                          enum symbol_kind kind, symbol_visitor *visit, void *self)
{
    Elf64_Sym batch[BATCH];

    for (uint64_t at = 0; at < table->size && is_intact(object, table); at += sizeof batch) {
        ssize_t got = pread(table->names.fd, batch, MIN(table->size - at, sizeof batch),
                            (off_t)(table->offset + at));

        for (ssize_t i = 0; i < got / (ssize_t)sizeof *batch; i++) {
            const Elf64_Sym *entry = &batch[i];
            struct symbol symbol = make_symbol(entry, "", table == &object->exported);

            symbol.name_at = entry->st_name;
            if (is_defined(entry) && is_function(entry) == (kind == FUNCTIONS) && entry->st_name &&
                entry->st_name < table->names.size)
                visit(self, &symbol);
        }
    }
}

static void collect(void *symbols, const struct symbol *symbol)
{
    g_array_append_vals(symbols, symbol, 1);
}

static GArray *read_entries(struct object *object, enum symbol_kind kind)
{
    GArray *symbols = g_array_new(FALSE, FALSE, sizeof(struct symbol));

    visit_entries(object, &object->exported, kind, collect, symbols);
    visit_entries(object, &object->local, kind, collect, symbols);
    return symbols;
}

/* Drops those that turn out to have no name. */
static GArray *read_named_entries(struct object *object, enum symbol_kind kind)
{
    GArray *symbols = read_entries(object, kind);
    struct symbol *all = (struct symbol *)symbols->data;
    guint kept = 0;

    for (guint i = 0; i < symbols->len; i++)
        if (object_symbol_name(object, &all[i])[0])
            all[kept++] = all[i];
    return g_array_set_size(symbols, kept);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Among aliases, malloc is better known than __libc_malloc, and free than cfree. */
static int compare_aliases(const void *first, const void *second, G_GNUC_UNUSED void *data)
{
    const struct symbol *a = first;
    const struct symbol *b = second;
    int order = COMPARE(!a->size, !b->size);

    order = order ? order : COMPARE(!a->is_exported, !b->is_exported);
    order = order ? order : COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
    order = order ? order : COMPARE(strlen(a->name), strlen(b->name));
    order = order ? order : strcmp(a->name, b->name);
    return order ? order : COMPARE(b->size, a->size);
}

static size_t count_aliases(const struct symbol *symbols, size_t count)
{
    size_t end = 1;

    while (end < count && symbols[end].address == symbols->address)
        end++;
    return end;
}

/* Returns how many are left. It uses a tree, since a hostile file can give all names one hash. */
static size_t order_aliases(struct object *object, struct symbol *aliases, size_t count)
{
    g_autoptr(GStringChunk) for_now = g_string_chunk_new(BATCH);
    g_autoptr(GTree) seen = g_tree_new((GCompareFunc)g_strcmp0);
    size_t kept = 0;

    for (size_t i = 0; i < count; i++)
        if (aliases[i].name_at)
            aliases[i].name = read_name(object, &aliases[i], for_now);
    g_qsort_with_data(aliases, (int)count, sizeof *aliases, compare_aliases, NULL);
    for (size_t i = 0; i < count; i++) {
        if (!aliases[i].name[0] || g_tree_lookup(seen, aliases[i].name))
            continue;
        g_tree_insert(seen, (char *)aliases[i].name, seen);
        aliases[i].name = aliases[i].name_at ? "" : aliases[i].name;
        aliases[kept++] = aliases[i];
    }
    return kept;
}

static bool borrow(struct string_table *names)
{
    if (names->bytes || names->size > BORROWED_TABLE_BYTES)
        return false;
    string_table_load(names);
    return true;
}

static GArray *order_functions(struct object *object, GArray *functions)
{
    struct symbol *symbols = (struct symbol *)functions->data;
    size_t kept = 0;

    symbols_sort(symbols, functions->len);
    bool borrowed_exported = borrow(&object->exported.names);
    bool borrowed_local = borrow(&object->local.names);

    for (size_t at = 0, count = 0; at < functions->len; at += count) {
        count = count_aliases(&symbols[at], functions->len - at);
        size_t left = count > 1 ? order_aliases(object, &symbols[at], count) : 1;

        memmove(&symbols[kept], &symbols[at], left * sizeof *symbols);
        kept += left;
    }
    g_array_set_size(functions, kept);
    if (borrowed_exported)
        string_table_unload(&object->exported.names);
    if (borrowed_local)
        string_table_unload(&object->local.names);
    log_debug(LOG_FILES, "%s: %zu functions, from its %s", object->path, kept,
              object->symbol_source);
    return functions;
}

static GArray *read_named_functions(struct object *object)
{
    GArray *functions = read_named_entries(object, FUNCTIONS);
    size_t count = 0;
    const struct go_function *go = object->needs_go_table ? go_functions(object, &count) : NULL;

    for (size_t i = 0; i < count; i++)
        g_array_append_val(functions, go[i].symbol);
    return order_functions(object, functions);
}

static void name_all(struct object *object, const struct symbol *symbols, size_t count)
{
    for (size_t i = 0; i < count; i++)
        object_symbol_name(object, &symbols[i]);
}

/* After this the file is not needed. */
static void read_all(struct object *object)
{
    if (object->has_all_names)
        return;
    string_table_load(&object->exported.names);
    string_table_load(&object->local.names);
    struct symbol_list *functions = &object->functions;

    if (!functions->array)
        *functions = symbol_list_new(read_named_functions(object));
    name_all(object, symbol_list_part(functions, 0, functions->count), functions->count);
    object->variables = symbol_list_new(read_named_entries(object, VARIABLES));
    object->has_all_names = true;
}

/* Whether the file has a table of that type, readable or not. */
static bool open_table(struct symbol_table *table, const struct elf_file *file, GElf_Word type)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; file->elf && (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != type)
            continue;
        if (string_table_open(&table->names, file->fd, elf_getscn(file->elf, header.sh_link))) {
            table->offset = header.sh_offset;
            table->size = header.sh_size;
        }
        return true;
    }
    return false;
}

/* Returns where it found the symbols that are not exported. It may open `unpacked` for them. */
static const char *open_local_table(struct object *object, const struct elf_file *own,
                                    struct elf_file *unpacked)
{
    size_t count = 0;

    if (open_table(&object->local, own, SHT_SYMTAB))
        return "symbol table";
    if (object_debug_elf(object) && open_table(&object->local, &object->debug_file, SHT_SYMTAB))
        return "debug file";
    go_functions(object, &count);
    object->needs_go_table = count > 0;
    *unpacked = mini_debug_open(object);
    if (open_table(&object->local, unpacked, SHT_SYMTAB))
        return "MiniDebugInfo";
    return count ? "Go table" : "exports only";
}

static bool is_in_memory(const struct string_table *names)
{
    return names->bytes || !names->size;
}

static void open_tables(struct object *object)
{
    const struct elf_file own = {.fd = object->fd, .elf = object->elf};
    struct elf_file unpacked = {.fd = -1};

    if (object->symbol_source)
        return;
    open_table(&object->exported, &own, SHT_DYNSYM);
    object->symbol_source = open_local_table(object, &own, &unpacked);
    object->name_room = whole_name_room(object);
    if (unpacked.elf || object->needs_go_table ||
        (is_in_memory(&object->exported.names) && is_in_memory(&object->local.names)))
        read_all(object);
    elf_file_close(&unpacked);
}

const char *object_symbol_source(struct object *object)
{
    open_tables(object);
    return object->symbol_source;
}

static struct symbol_list *functions_of(struct object *object)
{
    open_tables(object);
    if (!object->functions.array)
        object->functions =
            symbol_list_new_packed(order_functions(object, read_entries(object, FUNCTIONS)));
    return &object->functions;
}

size_t object_function_count(struct object *object)
{
    return functions_of(object)->count;
}

const struct symbol *object_function_places(struct object *object, size_t *count)
{
    *count = object_function_count(object);
    return symbol_list_part(&object->functions, 0, *count);
}

const struct symbol *object_functions(struct object *object, size_t *count)
{
    open_tables(object);
    read_all(object);
    return object_function_places(object, count);
}

struct name_search {
    struct object *object;
    const char *word;
    symbol_visitor *visit;
    void *self;
    uint64_t room;  /* for names */
    uint8_t *marks; /* or NULL, if any name may hold the word */
    GString *name;
    struct string_window window;
};

static void visit_if_sought(void *self, const struct symbol *entry)
{
    struct name_search *search = self;
    struct symbol symbol = *entry;

    if (!search->room || (search->marks && !string_table_is_marked(search->marks, entry->name_at)))
        return;
    const char *name =
        string_table_name(&table_of(search->object, entry)->names, entry->name_at, &search->window);

    g_string_truncate(search->name, 0);
    g_string_append_len(search->name, name,
                        (gssize)measure_name(search->object, name, &search->room));
    symbol.name = search->name->str;
    symbol.name_at = 0;
    if (symbol.name[0] && strstr(symbol.name, search->word))
        search->visit(search->self, &symbol);
}

static void search_table(struct name_search *search, const struct symbol_table *table,
                         enum symbol_kind kind)
{
    search->window.size = 0;
    search->marks = search->word[0] ? string_table_search(&table->names, search->word) : NULL;
    visit_entries(search->object, table, kind, visit_if_sought, search);
    g_free(search->marks);
}

static void visit_named(struct object *object, enum symbol_kind kind, const char *word,
                        symbol_visitor *visit, void *self)
{
    const struct symbol_list *list = kind == FUNCTIONS ? &object->functions : &object->variables;

    open_tables(object);
    if (++object->search_count > MAX_SEARCHES)
        read_all(object);
    if (object->has_all_names) {
        for (size_t i = 0; i < list->count; i++)
            if (list->array[i].name[0] && strstr(list->array[i].name, word))
                visit(self, &list->array[i]);
        return;
    }
    g_autoptr(GString) name = g_string_new(NULL);
    struct name_search search = {object, word, visit, self, whole_name_room(object), .name = name};

    search_table(&search, &object->exported, kind);
    search_table(&search, &object->local, kind);
}

void object_visit_functions(struct object *object, const char *word, symbol_visitor *visit,
                            void *self)
{
    visit_named(object, FUNCTIONS, word, visit, self);
}

struct wanted_names {
    name_test *test;
    const void *self;
    GArray *addresses;
};

static void note_if_wanted(void *self, const struct symbol *function)
{
    const struct wanted_names *wanted = self;

    if (!wanted->test || wanted->test(wanted->self, function->name))
        g_array_append_val(wanted->addresses, function->address);
}

void object_find_functions(struct object *object, const char *word, name_test *test,
                           const void *self, GPtrArray *found)
{
    g_autoptr(GArray) addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t));

    object_visit_functions(object, word, note_if_wanted,
                           &(struct wanted_names){test, self, addresses});
    g_array_sort(addresses, compare_by_address);
    const uint64_t *sorted = (const uint64_t *)addresses->data;

    for (guint i = 0; i < addresses->len; i++)
        if (!i || sorted[i] != sorted[i - 1])
            object_find_functions_at(object, sorted[i], found);
}

/* The index of the first that starts at or after the address. */
static size_t first_from(struct symbol_list *functions, uint64_t address)
{
    return address ? symbol_list_count_up_to(functions, address - 1) : 0;
}

const struct symbol *object_functions_starting_at(struct object *object, uint64_t address,
                                                  size_t *count)
{
    struct symbol_list *functions = functions_of(object);
    size_t first = first_from(functions, address);

    *count = symbol_list_count_up_to(functions, address) - first;
    return symbol_list_part(functions, first, *count);
}

void object_find_functions_at(struct object *object, uint64_t address, GPtrArray *found)
{
    size_t count = 0;
    const struct symbol *aliases = object_functions_starting_at(object, address, &count);

    name_all(object, aliases, count);
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(found, (void *)&aliases[i]);
}

const struct symbol *object_function_at(struct object *object, uint64_t address)
{
    struct symbol_list *functions = functions_of(object);
    size_t index = symbol_list_count_up_to(functions, address);

    for (int tries = 0; index > 0 && tries < MAX_NESTED_SYMBOLS; tries++) {
        index = first_from(functions, symbol_list_part(functions, index - 1, 1)->address);
        const struct symbol *function = symbol_list_part(functions, index, 1);

        if (address - function->address < MAX(function->size, 1))
            return object_symbol_name(object, function)[0] ? function : NULL;
    }
    return NULL;
}

uint64_t object_next_function(struct object *object, uint64_t address)
{
    struct symbol_list *functions = functions_of(object);
    size_t index = symbol_list_count_up_to(functions, address);

    return index < functions->count ? symbol_list_part(functions, index, 1)->address : UINT64_MAX;
}

static bool is_export(struct object *object, uint64_t index, const char *name,
                      struct symbol *symbol)
{
    size_t size = strlen(name) + 1;
    g_autofree char *found = g_malloc(size);
    Elf64_Sym entry;

    if (!object_read(object, object->dynamic.symbols + index * sizeof entry, &entry,
                     sizeof entry) ||
        !is_defined(&entry) ||
        !object_read(object, object->dynamic.strings + entry.st_name, found, size) ||
        memcmp(found, name, size) != 0 || !is_default_version(object, index))
        return false;
    *symbol = make_symbol(&entry, g_string_chunk_insert_const(object->names, name), true);
    return true;
}

/* This takes a few small reads, however large the library is. */
static bool find_by_hash(struct object *object, const char *name, struct symbol *symbol)
{
    struct {
        uint32_t buckets, first_symbol, filter_words, filter_shift;
    } table;
    uint32_t hash = (uint32_t)elf_gnu_hash(name);
    uint32_t first = 0;
    uint32_t link = 0;

    if (!object_read(object, object->dynamic.gnu_hash, &table, sizeof table) || !table.buckets)
        return false;
    uint64_t buckets = object->dynamic.gnu_hash + sizeof table + table.filter_words * UINT64_C(8);
    uint64_t chains = buckets + table.buckets * sizeof link;
    if (!object_read(object, buckets + hash % table.buckets * sizeof first, &first, sizeof first) ||
        !first)
        return false;
    for (uint64_t index = first; !(link & 1) && index - first < MAX_HASH_CHAIN; index++) {
        if (!object_read(object, chains + (index - table.first_symbol) * sizeof link, &link,
                         sizeof link))
            return false;
        if ((link | 1) == (hash | 1) && is_export(object, index, name, symbol))
            return true;
    }
    return false;
}

static bool find_by_scan(struct object *object, const char *name, struct symbol *symbol)
{
    GElf_Shdr header;
    GElf_Sym entry;
    Elf_Data *data = elf_section_data(elf_section_named(object->elf, ".dynsym", &header));
    const Elf_Data *strings =
        data ? elf_section_data(elf_getscn(object->elf, header.sh_link)) : NULL;
    const char *names = strings ? strings->d_buf : NULL;

    if (!names || names[strings->d_size - 1])
        return false;
    for (int i = 0, tries = 0; tries < MAX_HASH_CHAIN && gelf_getsym(data, i, &entry); i++)
        if (entry.st_name < strings->d_size && strcmp(names + entry.st_name, name) == 0 &&
            ++tries && is_export(object, (uint64_t)i, name, symbol))
            return true;
    return false;
}

static void *no_names(G_GNUC_UNUSED struct object *object)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

/* Each new process has all its libraries asked for the same few names, before it gets probes. */
bool object_find_export(struct object *object, const char *name, struct symbol *symbol)
{
    GHashTable *absent =
        object_cached(object, "absent exports", no_names, (GDestroyNotify)g_hash_table_unref);

    if (g_hash_table_contains(absent, name))
        return false;
    if ((object->dynamic.gnu_hash ? find_by_hash : find_by_scan)(object, name, symbol))
        return true;
    if (g_hash_table_size(absent) < MAX_ABSENT_EXPORTS)
        g_hash_table_add(absent, g_strdup(name));
    return false;
}

struct sought_symbol {
    const char *name;
    struct symbol found; /* its name is NULL until then */
};

static void note_if_lowest(void *self, const struct symbol *symbol)
{
    struct sought_symbol *sought = self;

    if (strcmp(symbol->name, sought->name) == 0 &&
        (!sought->found.name || symbol->address < sought->found.address))
        sought->found = *symbol;
}

bool object_find_symbol(struct object *object, const char *name, struct symbol *symbol)
{
    struct sought_symbol sought = {.name = name};

    if (object_find_export(object, name, symbol))
        return true;
    visit_named(object, FUNCTIONS, name, note_if_lowest, &sought);
    if (!sought.found.name)
        visit_named(object, VARIABLES, name, note_if_lowest, &sought);
    if (!sought.found.name)
        return false;
    *symbol = sought.found;
    symbol->name = g_string_chunk_insert_const(object->names, name);
    return true;
}

/* The search may go through every symbol, and a file can ask for as many searches. */
bool object_find_own_symbol(struct object *object, const char *name, struct symbol *symbol)
{
    bool is_found = object->allowance && object_find_symbol(object, name, symbol);
    uint64_t count = (object->exported.size + object->local.size) / sizeof(Elf64_Sym);

    return object_spend(object, SEARCH_UNITS + count / SYMBOLS_A_UNIT) && is_found;
}
