/* `kprof-bpf list`: what a process or a file offers to trace. It attaches nothing. */
#include "analysis/placement.h"
#include "base/place.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/values.h"
#include "elf/names.h"
#include "gpu/api.h"
#include "process/comm.h"
#include "process/process.h"
#include "process/procfs.h"
#include "process/runtimes.h"
#include "provider/miscounts.h"
#include "provider/unmatched.h"
#include "select/planner.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define MARKER_PROVIDER "kprof"
#define NAME_COLUMNS 36
#define OPTION_RETURNS 256

struct listing {
    pid_t pid;     /* with names, of the first process that has one */
    GArray *names; /* struct kp_comm_glob */
    const char *words[2];
    size_t word_count;
    enum exit_policy exits;
    struct pattern *pattern;
    const struct object *object; /* the last one whose path was printed */
    const char *section;
    size_t lines;
};

static error_t take_option(int key, char *text, struct argp_state *state)
{
    struct listing *listing = state->input;

    if (key == 'p' && !listing->pid)
        listing->pid = (pid_t)count_value("-p", text, 1, INT_MAX);
    else if (key == 'p')
        refuse_usage("list takes one process");
    else if (key == 'n')
        comm_value(listing->names, text);
    else if (key == OPTION_RETURNS && returns_are_fast(text))
        listing->exits = EXITS_RETURN_PROBE;
    else if (key == ARGP_KEY_ARG && listing->word_count++ < G_N_ELEMENTS(listing->words))
        listing->words[listing->word_count - 1] = text;
    else if (key != OPTION_RETURNS && key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static void print_line(struct listing *listing, const struct object *object, const char *section,
                       const char *name, const char *remark)
{
    g_autofree char *shown = text_printable(name);

    if (listing->object != object) {
        g_autofree char *path = text_printable(object_path(object));

        printf("%s%s\n", listing->lines ? "\n" : "", path);
    }
    if (listing->object != object || strcmp(listing->section, section) != 0)
        printf("  %s\n", section);
    printf("    %-*s  %s\n", NAME_COLUMNS, shown, remark);
    listing->object = object;
    listing->section = section;
    listing->lines++;
}

static void list_gpu_api(struct listing *listing, struct object *object, const struct gpu_api *api)
{
    struct symbol symbol;

    for (size_t i = 0; i < api->function_count; i++) {
        const struct gpu_function *function = &api->functions[i];

        if (function->meaning < GPU_FIRST_QUIET &&
            pattern_matches_name(listing->pattern, function->symbol) &&
            object_find_export(object, function->symbol, &symbol))
            print_line(listing, object, api->name, function->symbol, "always traced");
    }
}

/* NULL for one that is traced only if --usdt names it. */
static const char *use_of_probe(const struct usdt *usdt)
{
    for (const struct gpu_api *const *api = gpu_apis; *api; api++)
        if (g_strcmp0((*api)->shim, usdt->provider) == 0)
            return "device times, always traced";
    return strcmp(usdt->provider, MARKER_PROVIDER) == 0 ? "marker, always traced" : NULL;
}

/* As in "; arg0 u64, arg1 i32", with the types that --tag has. */
static char *describe_arguments(const struct usdt *usdt)
{
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < usdt->argument_count; i++)
        g_string_append_printf(text, "%s arg%u %c%d", i ? "," : ";", i,
                               usdt->arguments[i].flags & KP_FETCH_SIGNED ? 'i' : 'u',
                               8 * (usdt->arguments[i].size ?: 8));
    return g_string_free(text, FALSE);
}

static int compare_probes(const void *first, const void *second)
{
    const struct usdt *a = first;
    const struct usdt *b = second;
    int order = strcmp(a->provider, b->provider);

    return order ? order : strcmp(a->name, b->name);
}

static void list_probes(struct listing *listing, struct object *object)
{
    size_t count = 0;
    const struct usdt *found = object_usdts(object, &count);
    g_autofree struct usdt *probes = g_memdup2(found, count * sizeof *found);

    if (count)
        qsort(probes, count, sizeof *probes, compare_probes);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const struct usdt *usdt = &probes[first];

        while (end < count && compare_probes(usdt, &probes[end]) == 0)
            end++;
        g_autofree char *name = g_strconcat(usdt->provider, ":", usdt->name, NULL);
        const char *use = use_of_probe(usdt);
        g_autofree char *arguments = use ? NULL : describe_arguments(usdt);
        g_autofree char *remark =
            g_strdup_printf("%s; %zu site%s%s", use ?: "for --usdt", end - first,
                            end - first == 1 ? "" : "s", arguments ?: "");
        if (pattern_matches_name(listing->pattern, name) ||
            pattern_matches_name(listing->pattern, usdt->name))
            print_line(listing, object, "Markers and USDT probes", name, remark);
    }
}

static char *describe_function(struct object *object, const struct symbol *function,
                               enum exit_policy exits)
{
    struct placement_request request = {.exits = exits, .keeps_frame = true};
    struct placement placement;
    g_autoptr(GError) error = NULL;

    if (!placement_find(object, function, &request, &placement, &error))
        return g_strconcat("cannot be traced: ", error->message, NULL);
    g_autofree char *probes = describe_placement(&placement);
    g_auto(Miscounts) miscounts = miscounts_find(object, function, NULL, NULL);
    g_autofree char *remark = miscounts_remark(&miscounts);

    placement_clear(&placement);
    return g_strconcat(probes, remark ? "; " : NULL, remark, NULL);
}

struct named_function {
    char *name;
    const struct symbol *symbol;
};

static int compare_functions(const void *first, const void *second)
{
    return strcmp(((const struct named_function *)first)->name,
                  ((const struct named_function *)second)->name);
}

static void list_functions(struct listing *listing, struct object *object)
{
    g_autoptr(GPtrArray) symbols = g_ptr_array_new();
    g_autoptr(GArray) matches = g_array_new(FALSE, FALSE, sizeof(struct named_function));
    const struct symbol *unnamed = match_unnamed(object, listing->pattern);

    if (unnamed)
        g_ptr_array_add(symbols, (void *)unnamed);
    else
        pattern_find_functions(listing->pattern, object, symbols);
    for (guint i = 0; i < symbols->len; i++) {
        const struct symbol *symbol = symbols->pdata[i];

        if (pattern_matches_symbol(listing->pattern, symbol))
            g_array_append_vals(matches,
                                &(struct named_function){demangle(symbol->name, true), symbol}, 1);
    }
    g_array_sort(matches, compare_functions);
    for (guint i = 0; i < matches->len; i++) {
        const struct named_function *match = &g_array_index(matches, struct named_function, i);
        g_autofree char *remark = describe_function(object, match->symbol, listing->exits);

        print_line(listing, object, "Functions", match->name, remark);
        g_free(match->name);
    }
}

static bool add_file(GPtrArray *objects, const char *name, GError **error)
{
    if (name[0] && !name[strspn(name, G_CSET_DIGITS)] && !g_file_test(name, G_FILE_TEST_EXISTS))
        return fail(error, "cannot open %s; for a process, write -p %s", name, name);
    g_autoptr(Place) place = place_to_read(name, error);
    int fd = place ? place_read(place, error) : -1;

    if (fd < 0)
        return false;
    g_autofree char *path = realpath(name, NULL);
    struct object *object = object_open(fd, path ? path : name, "/", error);
    if (object)
        g_ptr_array_add(objects, object);
    return object != NULL;
}

static bool add_process(GPtrArray *objects, struct listing *listing, pid_t pid,
                        struct object_cache *cache, GError **error)
{
    g_autoptr(GArray) mappings = process_mappings(pid, cache, error);

    for (guint i = 0; mappings && i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
        struct object *object = mapping->object;

        if (mapping->unreadable)
            say("cannot open %s; %s", mapping->unreadable,
                mapping->denial == EMFILE ? "raise `ulimit -n`" : "run with sudo");
        if (object && !g_ptr_array_find(objects, object, NULL))
            g_ptr_array_add(objects, object_ref(object));
    }
    if (mappings && return_hazard_of_this_kernel() && seccomp_may_confine(pid, mappings))
        listing->exits = EXITS_SITES;
    return mappings != NULL;
}

static bool add_by_name(GPtrArray *objects, struct listing *listing, struct object_cache *cache,
                        GError **error)
{
    g_autoptr(GArray) pids = procfs_processes(NULL);

    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        g_autoptr(GError) cause = NULL;

        if (!comm_matches_process(listing->names, pid))
            continue;
        if (add_process(objects, listing, pid, cache, &cause))
            listing->pid = listing->pid ?: pid;
        else if (process_live_thread(pid))
            return fail(error, "%s", cause->message);
    }
    return listing->pid || fail(error, "no process has that name; " COMM_ADVICE);
}

static bool add_processes(GPtrArray *objects, struct listing *listing, GError **error)
{
    struct object_cache *cache = object_cache_new();
    bool is_added = listing->pid ? add_process(objects, listing, listing->pid, cache, error)
                                 : add_by_name(objects, listing, cache, error);

    object_cache_free(cache);
    return is_added;
}

static void list_objects(struct listing *listing, const GPtrArray *objects)
{
    for (guint i = 0; i < objects->len && listing->exits == EXITS_SAFE; i++)
        if (placement_signal_hazard(objects->pdata[i]))
            listing->exits = EXITS_SITES;
    for (guint i = 0; i < objects->len; i++) {
        struct object *object = objects->pdata[i];

        if (!pattern_matches_object(listing->pattern, object))
            continue;
        for (const struct gpu_api *const *api = gpu_apis; *api; api++)
            if ((*api)->is_in(object))
                list_gpu_api(listing, object, *api);
        list_probes(listing, object);
        list_functions(listing, object);
        if (object_omission(object))
            say("%s: %s", object_name(object), object_omission(object));
    }
}

static void say_no_match(const struct pattern *pattern, const GPtrArray *objects)
{
    g_autofree char *advice = unmatched_advice(pattern, objects);

    say("nothing matches '%s'; %s", pattern_text(pattern),
        advice ?: "a stripped file shows its own functions once its debug package is installed");
}

/* As in "OpenCL, markers, 3 USDT sites". */
static char *describe_offers(struct object *object)
{
    g_autoptr(GStrvBuilder) offers = g_strv_builder_new();
    const struct jit_runtime *runtime = jit_runtime_in(object);
    size_t count = 0;
    const struct usdt *probes = object_usdts(object, &count);
    size_t markers = 0;
    size_t others = 0;

    for (size_t i = 0; i < count; i++) {
        markers += g_str_equal(probes[i].provider, MARKER_PROVIDER);
        others += !use_of_probe(&probes[i]);
    }
    g_autofree char *sites = g_strdup_printf("%zu USDT site%s", others, others == 1 ? "" : "s");
    for (const struct gpu_api *const *api = gpu_apis; *api; api++)
        if ((*api)->is_in(object))
            g_strv_builder_add(offers, (*api)->name);
    if (markers)
        g_strv_builder_add(offers, "markers");
    if (others)
        g_strv_builder_add(offers, sites);
    if (runtime || is_python_interpreter(object))
        g_strv_builder_add(offers, runtime ? runtime->name : "Python");
    g_auto(GStrv) words = g_strv_builder_end(offers);
    return g_strjoinv(", ", words);
}

/* A line for each file. It analyses no code, which is what takes the time. */
static void summarise(struct listing *listing, const GPtrArray *objects)
{
    printf("%9s  %-13s  File\n", "Functions", "Names from");
    for (guint i = 0; i < objects->len; i++) {
        struct object *object = objects->pdata[i];
        g_autofree char *path = text_printable(object_path(object));
        g_autofree char *offers = describe_offers(object);
        size_t count = object_function_count(object);

        printf("%9zu  %-13s  %s%s%s%s\n", count, object_symbol_source(object), path,
               offers[0] ? "  (" : "", offers, offers[0] ? ")" : "");
        if (object_omission(object))
            say("%s: %s", object_name(object), object_omission(object));
        listing->lines++;
    }
    printf(
        "\nFor the functions and probes, add a pattern: kprof-bpf list -p %d 'FILE:*', or '*' for "
        "all.\n",
        listing->pid);
}

int command_list(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"pid", 'p', "PID", 0, "Look at a running process and its libraries", 0},
        {"comm", 'n', "GLOB", 0, "Look at all the processes of that name; repeatable", 0},
        {"returns", OPTION_RETURNS, "safe|fast", 0, "Show the probes that this setting gives", 0},
        {0},
    };
    static const struct argp argp = {
        .options = options,
        .parser = take_option,
        .args_doc = "-p PID [[OBJECT:]GLOB]\n-n NAME [[OBJECT:]GLOB]\nFILE [GLOB]",
        .doc = "Show what can be traced, and how each function would be probed. Without a "
               "pattern, a process gets one line for each of its files.",
    };
    g_autoptr(GArray) names = comm_globs_new();
    struct listing listing = {.names = names, .exits = EXITS_SAFE};
    g_autoptr(GPtrArray) objects = g_ptr_array_new_with_free_func((GDestroyNotify)object_unref);
    g_autoptr(GError) error = NULL;

    parse_command_line(&argp, argc, argv, &listing);
    if (listing.pid && names->len)
        refuse_usage("give only one of -p PID and -n NAME");
    bool is_running = listing.pid || names->len;
    size_t glob = is_running ? 0 : 1;
    if (listing.word_count < glob)
        refuse_usage("list needs a process or a file: list -p PID [GLOB], or list FILE [GLOB]");
    if (listing.word_count > glob + 1)
        refuse_usage("list takes one pattern; put it in quotes, or the shell expands it");
    listing.pattern = pattern_parse(listing.word_count > glob ? listing.words[glob] : "*", &error);
    if (listing.pattern && (is_running ? add_processes(objects, &listing, &error)
                                       : add_file(objects, listing.words[0], &error)))
        (listing.word_count ? list_objects : summarise)(&listing, objects);
    if (!error && !listing.lines)
        say_no_match(listing.pattern, objects);
    if (!error && (fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE)
        fail(&error, "cannot write the list: %s", g_strerror(errno));
    pattern_free(listing.pattern);
    return error ? say_error(error) : STATUS_DONE;
}
