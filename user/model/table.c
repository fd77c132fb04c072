#include "model/table.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

static guint key_hash(const void *key)
{
    return (guint)XXH3_64bits(key, sizeof(struct key));
}

static gboolean key_equal(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct key)) == 0;
}

struct keyed_table keyed_table_new(size_t entry_size, guint limit, GDestroyNotify free_entry)
{
    return (struct keyed_table){
        .index = g_hash_table_new(key_hash, key_equal),
        .entries = g_ptr_array_new_with_free_func(free_entry),
        .entry_size = entry_size,
        .limit = limit,
    };
}

void keyed_table_clear(struct keyed_table *table)
{
    g_hash_table_unref(table->index);
    g_ptr_array_unref(table->entries);
}

void keyed_table_empty(struct keyed_table *table)
{
    g_hash_table_remove_all(table->index);
    g_ptr_array_set_size(table->entries, 0);
}

void *keyed_table_find(const struct keyed_table *table, const struct key *key)
{
    return g_hash_table_lookup(table->index, key);
}

static void *add(struct keyed_table *table, const struct key *key)
{
    struct key *entry = g_malloc0(table->entry_size);

    *entry = *key;
    g_hash_table_add(table->index, entry);
    g_ptr_array_add(table->entries, entry);
    return entry;
}

void *keyed_table_get(struct keyed_table *table, const struct key *key)
{
    void *entry = keyed_table_find(table, key);

    if (entry)
        return entry;
    if (table->entries->len < table->limit)
        return add(table, key);
    table->overflowed = true;
    return NULL;
}

void *keyed_table_get_always(struct keyed_table *table, const struct key *key)
{
    void *entry = keyed_table_find(table, key);

    return entry ? entry : add(table, key);
}
