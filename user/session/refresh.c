/* Reads a process's mappings, and gets a plan for each file among them. */
#include "base/clock.h"
#include "elf/dynamic.h"
#include "session/traced_process.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* The process must have no probe in these files until the return probes have left all others. */
static void avoid_return_hazards(struct targets *targets, GHashTable *plans,
                                 struct return_hazards hazards)
{
    const struct attach_context *context = &targets->context.attach;

    EACH_ENTRY (plans, key, plan) {
        if (!planner_avoid_hazards(context->planner, plan, hazards))
            continue;
        targets_update_probes(targets);
        linker_await_removal(context->linker, ((struct plan *)plan)->file, 0, UINT64_MAX);
        log_debug(LOG_PROBES, "%s: return probes gave way to exit sites, since pid %d %s",
                  object_path(((struct plan *)plan)->object), targets->first_mapper->target.pid,
                  hazards.confined ? "may be under seccomp" : "may unwind from a signal");
    }
}

/* The view is still the old one meanwhile. */
static GHashTable *take_plans(struct targets *targets, struct traced_process *process,
                              bool *has_planned)
{
    struct planner *planner = targets->context.attach.planner;
    const GArray *mappings = process->target.mappings;
    struct return_hazards hazards = planner_hazards(planner, &process->target);
    GHashTable *plans = plans_new();

    targets->first_mapper = process;
    for (guint i = 0; i < mappings->len; i++) {
        struct object *object = g_array_index(mappings, struct mapping, i).object;
        bool is_new = false;

        if (!object || g_hash_table_contains(plans, object))
            continue;
        struct plan *plan =
            planner_take(planner, object, targets->context.providers, hazards, &is_new);

        g_hash_table_insert(plans, object, plan);
        if (is_new)
            targets_retire_older_plans(targets, process, plan);
        *has_planned |= is_new && plan->file;
    }
    avoid_return_hazards(targets, plans, hazards);
    return plans;
}

static gboolean provides(gpointer object, G_GNUC_UNUSED gpointer plan, gpointer need)
{
    return dynamic_provides(object, need);
}

static gboolean lacks_a_library(gpointer object, G_GNUC_UNUSED gpointer plan, gpointer plans)
{
    for (char *const *need = dynamic_needs(object); *need; need++)
        if (!g_hash_table_find(plans, provides, *need))
            return true;
    return false;
}

static void note_new_file(struct targets *targets, struct traced_process *process,
                          const struct plan *plan)
{
    struct symbol symbol;

    process->has_go |= plan->file && object_is_go(plan->object);
    process->checks_leaks |= process->view.is_held && process->view.is_starting &&
                             object_find_export(plan->object, "__lsan_do_leak_check", &symbol);
    targets->has_hooks |= plan->file && plan->has_main_hooks;
    if (plan->file)
        log_process(process, "maps %s, which has hooks", object_path(plan->object));
    if (process->is_active)
        report_mapped_file(targets, process, plan->object);
}

/* Takes over `space`. Returns whether a file had to be planned, and has hooks. */
static bool set_space(struct targets *targets, struct traced_process *process,
                      struct address_space space)
{
    struct process_view *view = &process->view;
    g_autoptr(GHashTable) before = view->plans;
    bool wants_active = !targets->context.is_wide;
    bool has_planned = false;

    g_array_unref(process->target.mappings);
    process->target.mappings = g_array_ref(space.code);
    if (process->is_active)
        stacks_set_mappings(targets->context.stacks, process->target.pid, process->target.process,
                            space.code);
    view->plans = take_plans(targets, process, &has_planned);
    address_space_clear(&view->space);
    view->space = space;
    EACH_ENTRY (view->plans, object, plan) {
        wants_active |= ((struct plan *)plan)->file != NULL;
        if (!g_hash_table_contains(before, object))
            note_new_file(targets, process, plan);
    }
    view->is_starting = view->is_starting && view->is_held &&
                        g_hash_table_find(view->plans, lacks_a_library, view->plans);
    if (wants_active)
        activate_process(targets, process);
    return has_planned;
}

void inherit_mappings(struct targets *targets, struct traced_process *child,
                      const struct traced_process *parent)
{
    const struct address_space *space = &parent->view.space;

    child->view.is_held = parent->view.is_held;
    child->workload = workload_copy(&parent->workload);
    set_space(targets, child,
              (struct address_space){g_array_ref(space->code), g_array_ref(space->data)});
    if (child->attachments && parent->attachments)
        attachments_inherit(child->attachments, parent->attachments, child->forked_ns);
}

static void warn_of_descriptors(const struct targets *targets)
{
    targets_warn(targets, "too few file descriptors to open each mapped file, so some are not "
                          "traced; raise `ulimit -n`, or a service's LimitNOFILE");
}

/* With none left, a process looks as if it had exited. */
static bool is_out_of_descriptors(void)
{
    int spare = open("/", O_PATH | O_CLOEXEC);

    if (spare >= 0)
        close(spare);
    return spare < 0 && errno == EMFILE;
}

/* Fails if we may open none of the files. */
static bool check_readable(const struct targets *targets, const struct traced_process *process,
                           const GArray *mappings, GError **error)
{
    static const char fix[] = "run it with sudo, or grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH";
    const char *unreadable = NULL;
    bool has_object = false;

    for (guint i = 0; i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);

        has_object |= mapping->object != NULL;
        if (mapping->unreadable && mapping->denial == EMFILE) {
            warn_of_descriptors(targets);
            return true;
        }
        unreadable = unreadable ?: mapping->unreadable;
    }
    /* Nor can the files of a process that has just exited or unmapped them be opened. */
    if (!unreadable || targets->is_counting || !process_live_thread(process->target.pid))
        return true;
    if (!has_object)
        return fail(error, "no permission to read process %d; %s", process->target.pid, fix);
    targets_warn(targets, "%s cannot be opened, and is not traced; %s", unreadable, fix);
    return true;
}

static bool has_moved_code(const GArray *code)
{
    for (guint i = 0; i < code->len; i++)
        if (g_array_index(code, struct mapping, i).kind == MAPPING_MOVED)
            return true;
    return false;
}

/* A process that has gone keeps its last mappings, for the records that are still to come. */
static bool read_view(struct targets *targets, struct traced_process *process, bool *has_planned,
                      GError **error)
{
    uint64_t now_ns = monotonic_ns();
    struct address_space space;

    if (!address_space_read(process->target.pid, targets->objects, process->view.space.code, &space,
                            error))
        return false;
    bool is_readable = check_readable(targets, process, space.code, error);

    if (!is_readable || !space.code->len) {
        address_space_clear(&space);
        return is_readable;
    }
    *has_planned = set_space(targets, process, space);
    process->view.read_ns = now_ns;
    return true;
}

bool refresh_process(struct targets *targets, struct traced_process *process, GError **error)
{
    bool has_planned = false;
    GError *cause = NULL;

    targets_review_writers(targets);
    process->needs_refresh = process->is_unread = false;
    /* A new plan needs a second look: until then, BPF did not report who maps its file as data. */
    if (!read_view(targets, process, &has_planned, &cause) ||
        (has_planned && !process->view.is_held &&
         !read_view(targets, process, &has_planned, &cause))) {
        if (is_out_of_descriptors())
            warn_of_descriptors(targets);
        if (!process->was_unreadable)
            log_process(process, "skipped: %s", cause->message);
        process->was_unreadable = true;
        g_propagate_error(error, cause);
        return false;
    }
    if (process->attachments && !attachments_are_empty(process->attachments) &&
        has_moved_code(process->view.space.code)) {
        attachments_restore_copies(process->attachments);
        if (!process->moving_ns)
            log_process(process,
                        "has moved code out of a file, so that is searched for copied probes");
        process->moving_ns = monotonic_ns();
        targets->needs_step = true;
    }
    update_probes(targets, process);
    return true;
}
