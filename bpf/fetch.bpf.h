/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Reads the values that a hook's recipe asks for. */
#pragma once

#include "thread.bpf.h"

#define TEXT_WORDS (KP_TEXT_MAX / 8)

struct short_text {
    char bytes[KP_SHORT_TEXT_MAX];
};

struct long_text {
    __u64 words[TEXT_WORDS];
};

MAP(recipes, ARRAY, KP_MAX_RECIPES, __u32, struct kp_recipe, BPF_F_MMAPABLE);
MAP(text_buffers, TASK_STORAGE, 0, int, struct long_text, BPF_F_NO_PREALLOC);
MAP(short_texts, LRU_HASH, 16384, __u64, struct short_text, 0);
MAP(long_texts, LRU_HASH, 1024, __u64, struct long_text, 0);

static __always_inline const struct kp_recipe *recipe_of(const struct frame *frame)
{
    __u32 index = frame->hook.recipe;

    return bpf_map_lookup_elem(&recipes, &index);
}

/* `number` is an index plus one, or 0 for none. */
static __always_inline __u64 numbered_value(const struct frame *frame, __u64 number)
{
    __u64 index = number - 1;

    barrier_var(index);
    return index < KP_MAX_VALUES ? frame->call.values[index] : 0;
}

/* A string literal's pages may never have been touched; only the slower helper brings one in. */
static __always_inline long read_text(struct long_text *text, __u64 address)
{
    long length = bpf_probe_read_user_str(text, sizeof(*text), (void *)address);

    for (__u64 end = 0; end < 2 && length < 0; end++) {
        bpf_copy_from_user(text, 1, (void *)(address + end * (KP_TEXT_MAX - 1)));
        length = bpf_probe_read_user_str(text, sizeof(*text), (void *)address);
    }
    return length;
}

struct text_hash {
    struct long_text *text;
    __u64 length;
    __u64 hash;
};

static long hash_word(__u32 index, struct text_hash *state)
{
    __u64 word = state->text->words[index % TEXT_WORDS];
    __u64 left = state->length - index * 8ULL;

    state->hash = mix(state->hash, left < 8 ? word << (64 - left * 8) : word);
    return 0;
}

/* Stores the text under its hash, where user space looks it up once, and sets `key` to that. */
__noinline int intern_text(__u64 address, __u64 *key)
{
    struct long_text *text = bpf_task_storage_get(&text_buffers, bpf_get_current_task_btf(), NULL,
                                                  BPF_LOCAL_STORAGE_GET_F_CREATE);
    long length = text && address ? read_text(text, address) : -1;

    if (!key)
        return 0;
    *key = 0;
    if (!text || length <= 0)
        return 0;
    struct text_hash state = {text, length, length};
    bpf_loop((__u64)(length + 7) / 8, hash_word, &state, 0);

    __u64 hash = state.hash << 2 | 2;
    if (length > KP_SHORT_TEXT_MAX) {
        hash |= KP_TEXT_IS_LONG;
        if (!bpf_map_lookup_elem(&long_texts, &hash))
            bpf_map_update_elem(&long_texts, &hash, text, BPF_NOEXIST);
    } else if (!bpf_map_lookup_elem(&short_texts, &hash)) {
        bpf_map_update_elem(&short_texts, &hash, text, BPF_NOEXIST);
    }
    *key = hash;
    return 0;
}

struct summing {
    __u64 address;
    __u64 sum;
};

static long add_word(__u32 index, struct summing *state)
{
    state->sum += user_word(state->address + index * 8ULL);
    return 0;
}

static __always_inline __u64 fetch_source(const struct thread *thread, const struct frame *frame,
                                          const struct kp_fetch *fetch)
{
    __u64 word = fetch->index / 8;

    switch (fetch->source) {
    case KP_FROM_ARGUMENT:
        return integer_argument(&thread->registers.named, fetch->index);
    case KP_FROM_RETURN:
        return integer_result(&thread->registers.named);
    case KP_FROM_VALUE:
        return numbered_value(frame, fetch->index + 1);
    case KP_FROM_REGISTER:
        barrier_var(word);
        return word < REGISTER_WORDS ? thread->registers.words[word] >> fetch->index % 8 * 8 : 0;
    default:
        return (__s64)fetch->offsets[0];
    }
}

static __always_inline __s32 process_variable(const struct thread *thread, __u32 variable)
{
    const struct kp_process *process = bpf_map_lookup_elem(&processes, &thread->ids.pid);

    return process ? process->variables[(variable - 1) % KP_PROCESS_VARIABLES] : 0;
}

/* Turns `value` from a fetch's source into its result. */
__noinline int follow_fetch(const struct kp_fetch *fetch, __u64 summed, __u64 *value)
{
    if (!fetch || !value)
        return 0;
    __u64 size = ((fetch->size - 1) & 7) + 1;
    __u64 result = *value;

    for (int hop = 0; hop < KP_MAX_HOPS && hop < fetch->hops; hop++) {
        void *address = (void *)(result + fetch->offsets[hop]);
        /* No more than was asked for: the next page may not exist. */
        __u64 wanted = hop + 1 == fetch->hops ? size : 8;
        __u64 word = 0;

        if (result && bpf_probe_read_user(&word, wanted, address) != 0)
            bpf_copy_from_user(&word, wanted, address);
        result = word;
    }
    __u64 unused_bits = 64 - size * 8;
    result <<= unused_bits;
    *value = fetch->flags & KP_FETCH_SIGNED ? (__u64)((__s64)result >> unused_bits)
                                            : result >> unused_bits;
    if (fetch->flags & KP_FETCH_TEXT)
        return intern_text(*value, value);
    if (fetch->flags & KP_FETCH_SUM) {
        struct summing state = {*value, 0};

        bpf_loop(summed <= KP_MAX_SUMMED ? summed : 0, add_word, &state, 0);
        *value = state.sum;
    }
    return 0;
}

/* Fills value `index` of the scratch frame, if its fetch belongs to this end of the call. */
__noinline int fetch_value(__u64 index, __u32 at_exit)
{
    struct thread *thread = this_thread();
    if (!thread)
        return false;
    struct frame *frame = &thread->scratch;
    const struct kp_recipe *recipe = recipe_of(frame);
    if (!recipe || index >= KP_MAX_VALUES)
        return false;

    const struct kp_fetch *fetch = &recipe->fetches[index];
    if ((fetch->flags & KP_FETCH_AT_EXIT) == at_exit) {
        __u64 value = fetch_source(thread, frame, fetch);

        if (fetch->variable) {
            __s32 offset = process_variable(thread, fetch->variable);

            value = offset && value ? value + offset : 0;
        }
        follow_fetch(fetch, numbered_value(frame, fetch->count_value + 1), &value);
        if (fetch->flags & KP_FETCH_TIMES_PREVIOUS)
            value *= numbered_value(frame, index);
        else if (fetch->flags & KP_FETCH_OR_PREVIOUS && !value)
            value = numbered_value(frame, index);
        frame->call.values[index] = value;
    } else if (!at_exit) {
        frame->call.values[index] = 0;
    }
    return index + 1 < recipe->count;
}

static __always_inline void fetch_values(__u32 at_exit)
{
    for (__u64 index = 0; index < KP_MAX_VALUES && fetch_value(index, at_exit); index++)
        continue;
}
