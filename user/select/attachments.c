#include "select/attachments.h"

#include "base/log.h"
#include "elf/dynamic.h"
#include "kprof/stacks.h"

#define NAMED_HOOKS_MAX 3
/* Each withdrawal of probes makes a held process wait for the kernel's grace periods. */
#define WITHDRAWALS_MAX 3

/* The three tables lead from a hook to an enum obstacle. */
struct attachment {
    struct plan *plan;
    struct probe_set *probes;
    GHashTable *found;  /* in the mappings and the code as they are */
    GHashTable *banned; /* for good: the process cannot be made to wait, or would wait too often */
    GHashTable *withheld; /* what `probes` leaves out; NULL before the first update */
    uint64_t digest;      /* of the mappings behind `found`; 0 forces a new search */
    uint64_t probed_ns;   /* what the process did after this may have met breakpoints; or 0 */
    uint64_t copied_ns;   /* of the fork that gave it breakpoints, until it has its own; or 0 */
    unsigned withdrawals;
    unsigned version;
    uint16_t served;
    bool has_lost_probes;
};

struct attachments {
    const struct attach_context *context;
    const struct process_view *view;
    struct probe_owner owner;
    GHashTable *by_plan;
    uint64_t watched; /* a digest of the ranges that BPF has */
    uint16_t served;
    bool has_withdrawn;
};

#define EACH_ATTACHMENT(attachments, name)                                                         \
    GHashTableIter each_;                                                                          \
    g_hash_table_iter_init(&each_, (attachments)->by_plan);                                        \
    for (struct attachment * (name) = NULL; g_hash_table_iter_next(&each_, NULL, (void **)&(name));)

#define warn(attachments, ...) host_warn((attachments)->context->host, __VA_ARGS__)

static void free_attachment(gpointer data)
{
    struct attachment *attachment = data;

    probe_set_free(attachment->probes);
    plan_release(attachment->plan);
    g_hash_table_unref(attachment->found);
    g_hash_table_unref(attachment->banned);
    g_clear_pointer(&attachment->withheld, g_hash_table_unref);
    g_free(attachment);
}

struct attachments *attachments_new(const struct attach_context *context, pid_t pid,
                                    const struct process_view *view)
{
    struct attachments *attachments = g_new(struct attachments, 1);

    *attachments = (struct attachments){
        .context = context,
        .view = view,
        .owner = {.pid = pid, .anchor = process_live_thread(pid)},
        .by_plan = g_hash_table_new_full(NULL, NULL, NULL, free_attachment),
    };
    return attachments;
}

void attachments_free(struct attachments *attachments)
{
    if (!attachments)
        return;
    if (attachments->watched)
        tracer_watch_code(attachments->context->tracer, attachments->owner.pid, NULL);
    g_hash_table_unref(attachments->by_plan);
    g_free(attachments);
}

void attachments_unguard(struct attachments *attachments)
{
    EACH_ATTACHMENT (attachments, attachment)
        if (attachment->probes)
            probe_set_guard(attachment->probes, false);
}

static struct attachment *attachment_for(struct attachments *attachments, struct plan *plan)
{
    struct attachment *attachment = g_hash_table_lookup(attachments->by_plan, plan);

    if (attachment)
        return attachment;
    attachment = g_new0(struct attachment, 1);
    attachment->plan = plan_hold(plan);
    attachment->found = g_hash_table_new(NULL, NULL);
    attachment->banned = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(attachments->by_plan, plan, attachment);
    return attachment;
}

static void copy_entry(gpointer hook, gpointer obstacle, gpointer table)
{
    g_hash_table_insert(table, hook, obstacle);
}

void attachments_inherit(struct attachments *child, const struct attachments *parent,
                         uint64_t forked_ns)
{
    EACH_ATTACHMENT (parent, theirs) {
        struct attachment *own = attachment_for(child, theirs->plan);

        g_hash_table_foreach(theirs->banned, copy_entry, own->banned);
        g_hash_table_foreach(theirs->found, copy_entry, own->found);
        own->digest = theirs->digest;
        own->probed_ns = theirs->probed_ns;
        if (theirs->probes && probe_set_opened_ns(theirs->probes) < forked_ns &&
            !child->view->is_held)
            own->copied_ns = forked_ns;
    }
}

void attachments_note_fork(struct attachments *attachments)
{
    EACH_ATTACHMENT (attachments, attachment)
        if (attachment->probes)
            probe_set_note_fork(attachment->probes);
}

void attachments_start_over(struct attachments *attachments)
{
    EACH_ATTACHMENT (attachments, attachment) {
        g_hash_table_remove_all(attachment->found);
        g_hash_table_remove_all(attachment->banned);
        attachment->digest = attachment->copied_ns = attachment->withdrawals = 0;
        if (!attachment->probes)
            attachment->probed_ns = 0;
    }
}

static struct mapped_plan mapped_plan_of(const struct attachments *attachments,
                                         const struct attachment *attachment)
{
    return (struct mapped_plan){attachments->context->planner, attachment->plan,
                                attachments->owner.pid, &attachments->view->space,
                                attachments->context->probes_mapped_data};
}

static bool is_mapped(const struct attachments *attachments, const struct plan *plan)
{
    return g_hash_table_contains(attachments->view->plans, plan->object);
}

/* With one of its sites missing, a function's figures would be wrong. */
static void drop_refused(const struct attachments *attachments, const struct probe *probe)
{
    struct planner *planner = attachments->context->planner;
    const GArray *hooks = planner_site(planner, probe->site)->hooks;

    for (guint i = 0; i < hooks->len; i++) {
        uint32_t id = g_array_index(hooks, uint16_t, i);
        const struct planned_hook *hook = planner_hook(planner, id);

        warn(attachments,
             "%s in %s is not traced: the kernel will not probe one of its instructions",
             hook->name, object_name(hook->plan->object));
        planner_drop(planner, id);
    }
}

static struct probe_set *place(struct attachments *attachments, const struct plan *plan,
                               GArray *probes)
{
    g_autoptr(GError) error = NULL;

    /* A process with no live thread has no anchor, and that must not come to mean all processes. */
    if (!probes->len || !attachments->owner.anchor)
        return NULL;
    struct probe_set *set =
        probe_set_attach(attachments->context->linker, plan->file, (struct probe *)probes->data,
                         probes->len, attachments->owner, &error);
    if (error)
        warn(attachments, "%s is not traced: %s", object_path(plan->object), error->message);
    for (guint i = 0; i < probes->len; i++)
        if (g_array_index(probes, struct probe, i).is_refused)
            drop_refused(attachments, &g_array_index(probes, struct probe, i));
    return set;
}

/* The old probes go even if the new ones fail: it may be for safety that they were to change. */
static void attach(struct attachments *attachments, struct attachment *attachment)
{
    struct plan *plan = attachment->plan;
    g_autoptr(GArray) probes = planner_probes(attachments->context->planner, plan,
                                              attachments->served, attachment->withheld);
    struct probe_set *replaced = attachment->probes;

    attachment->version = plan->version;
    attachment->served = attachments->served & plan->shims;
    attachments->owner.is_running = !attachments->view->is_held;
    /* Probes that are being replaced may be doing harm, and the budget has judged them. */
    attachments->owner.in_waves = !attachments->view->is_held && !replaced;
    attachments->owner.copied_ns = attachment->copied_ns;
    attachment->copied_ns = 0;
    attachment->probes = place(attachments, plan, probes);
    if (!attachment->probes) {
        probe_set_free(replaced);
        return;
    }
    attachment->probed_ns = attachment->probed_ns ?: attachments->view->read_ns;
    probe_set_open(attachment->probes);
    probe_set_retire(replaced);
    probe_set_log(attachment->probes, object_path(plan->object), replaced != NULL);
}

/* A library keeps its probes over an exec, since the next program may map it again at once. */
static bool is_worth_keeping(const struct attachments *attachments,
                             const struct attachment *attachment)
{
    const struct plan *plan = attachment->plan;

    return attachments->view->is_held && attachments->view->is_starting &&
           attachment->version == plan->version && !plan->is_outdated;
}

static void match_plans(struct attachments *attachments)
{
    EACH_ATTACHMENT (attachments, attachment) {
        if (is_mapped(attachments, attachment->plan))
            continue;
        /* The file may now be written to and loaded again, while these probes are still on it. */
        bool is_guarded = attachment->probes && probe_set_guard(attachment->probes, true);

        attachments->has_withdrawn |= attachment->probes && !is_guarded;
        if (!is_guarded || !is_worth_keeping(attachments, attachment))
            g_hash_table_iter_remove(&each_);
    }
    EACH_ENTRY (attachments->view->plans, key, plan)
        if (((struct plan *)plan)->file)
            attachment_for(attachments, plan);
}

static void watch_code(struct attachments *attachments)
{
    const GArray *code = attachments->view->space.code;
    struct kp_probed_code probed = {0};
    uint64_t digest = 0;
    unsigned count = 0;

    for (guint i = 0; i < code->len; i++) {
        const struct mapping *mapping = &g_array_index(code, struct mapping, i);
        const struct plan *plan = g_hash_table_lookup(attachments->view->plans, mapping->object);

        const struct attachment *attachment = g_hash_table_lookup(attachments->by_plan, plan);

        if (!attachment || (!attachment->probes && attachment->withdrawals > WITHDRAWALS_MAX &&
                            g_hash_table_size(attachment->banned) == plan->hooks->len))
            continue;
        /* With too many, the last takes in the rest, and BPF merely reports more than it need. */
        if (!count || (mapping->start > probed.ranges[count - 1].end && count < KP_PROBED_RANGES))
            probed.ranges[count++].start = mapping->start;
        probed.ranges[count - 1].end = mapping->end;
        digest = kp_mix(kp_mix(digest, mapping->start), mapping->end) | 1;
    }
    if (digest != attachments->watched)
        tracer_watch_code(attachments->context->tracer, attachments->owner.pid,
                          count ? &probed : NULL);
    attachments->watched = digest;
}

static uint64_t family_bit(const struct attachments *attachments, uint32_t hook)
{
    uint16_t family = planner_hook(attachments->context->planner, hook)->row.family;

    return family == FAMILY_NONE ? 0 : UINT64_C(1) << family % 64;
}

static uint64_t families_in(const struct attachments *attachments, GHashTable *obstacles)
{
    uint64_t families = 0;

    EACH_ENTRY (obstacles, hook, obstacle)
        if (GPOINTER_TO_UINT(obstacle) != OBSTACLE_ABSENT)
            families |= family_bit(attachments, GPOINTER_TO_UINT(hook));
    return families;
}

/* Returns the families in which a hook has met an obstacle. */
static uint64_t find_obstacles(struct attachments *attachments)
{
    uint64_t families = 0;

    EACH_ATTACHMENT (attachments, attachment) {
        struct mapped_plan mapped = mapped_plan_of(attachments, attachment);
        uint64_t digest = obstacles_digest(&mapped);

        if (!is_mapped(attachments, attachment->plan))
            continue;
        if (digest != attachment->digest) {
            attachment->digest = digest;
            g_hash_table_remove_all(attachment->found);
            obstacles_find(&mapped, attachment->found);
            EACH_ENTRY (attachment->found, hook, obstacle)
                if (!attachments->view->is_held && GPOINTER_TO_UINT(obstacle) == OBSTACLE_DATA)
                    g_hash_table_insert(attachment->banned, hook, obstacle);
        }
        families |= families_in(attachments, attachment->found) |
                    families_in(attachments, attachment->banned);
    }
    return families;
}

static GHashTable *hooks_to_withhold(const struct attachments *attachments,
                                     const struct attachment *attachment, uint64_t families)
{
    GHashTable *withheld = g_hash_table_new(NULL, NULL);
    const GArray *hooks = attachment->plan->hooks;

    for (guint i = 0; families && i < hooks->len; i++)
        if (families & family_bit(attachments, g_array_index(hooks, uint32_t, i)))
            g_hash_table_insert(withheld, GUINT_TO_POINTER(g_array_index(hooks, uint32_t, i)),
                                GUINT_TO_POINTER(OBSTACLE_FAMILY));
    g_hash_table_foreach(attachment->found, copy_entry, withheld);
    g_hash_table_foreach(attachment->banned, copy_entry, withheld);
    return withheld;
}

static void warn_of_obstacle(const struct attachments *attachments, const struct plan *plan,
                             enum obstacle obstacle, const GPtrArray *names)
{
    g_autoptr(GString) list = g_string_new(NULL);

    for (guint i = 0; i < MIN(names->len, NAMED_HOOKS_MAX); i++)
        g_string_append_printf(list, "%s%s", i ? ", " : "", (const char *)names->pdata[i]);
    if (names->len > NAMED_HOOKS_MAX)
        g_string_append_printf(list, " and %u more", names->len - NAMED_HOOKS_MAX);
    warn(attachments, "%s in %s %s not traced in %s, so figures are partial: %s", list->str,
         object_name(plan->object), names->len == 1 ? "is" : "are", attachments->view->name,
         obstacle_reason(obstacle));
}

static enum obstacle obstacle_in(GHashTable *table, uint32_t hook)
{
    return table ? GPOINTER_TO_UINT(g_hash_table_lookup(table, GUINT_TO_POINTER(hook)))
                 : OBSTACLE_ABSENT;
}

static void report_obstacles(const struct attachments *attachments,
                             const struct attachment *attachment, GHashTable *withheld)
{
    struct planner *planner = attachments->context->planner;
    const GArray *hooks = attachment->plan->hooks;
    GPtrArray *names[OBSTACLE_COUNT] = {0};

    for (guint i = 0; i < hooks->len; i++) {
        uint32_t id = g_array_index(hooks, uint32_t, i);
        enum obstacle obstacle = obstacle_in(withheld, id);

        if (obstacle <= OBSTACLE_ABSENT || obstacle == obstacle_in(attachment->withheld, id))
            continue;
        planner_mark_partial(planner, id);
        names[obstacle] = names[obstacle] ?: g_ptr_array_new();
        g_ptr_array_add(names[obstacle], planner_hook(planner, id)->name);
    }
    for (int obstacle = 0; obstacle < OBSTACLE_COUNT; obstacle++) {
        if (!names[obstacle])
            continue;
        warn_of_obstacle(attachments, attachment->plan, obstacle, names[obstacle]);
        g_ptr_array_unref(names[obstacle]);
    }
}

static void log_obstacles(const struct attachments *attachments,
                          const struct attachment *attachment)
{
    const GArray *hooks = attachment->plan->hooks;
    unsigned counts[OBSTACLE_COUNT] = {0};
    uint32_t examples[OBSTACLE_COUNT] = {0};

    for (guint i = 0; i < hooks->len; i++) {
        enum obstacle obstacle =
            obstacle_in(attachment->withheld, g_array_index(hooks, uint32_t, i));

        if (!counts[obstacle]++)
            examples[obstacle] = g_array_index(hooks, uint32_t, i);
    }
    for (int obstacle = OBSTACLE_ABSENT; obstacle < OBSTACLE_COUNT; obstacle++)
        if (counts[obstacle])
            log_debug(LOG_PROBES, "pid %d: no probes for %u of the hooks in %s, such as %s: %s",
                      attachments->owner.pid, counts[obstacle],
                      object_name(attachment->plan->object),
                      planner_hook(attachments->context->planner, examples[obstacle])->name,
                      obstacle_reason(obstacle));
}

static bool has_other_hooks(GHashTable *table, GHashTable *than)
{
    EACH_ENTRY (table, hook, value)
        if (!g_hash_table_contains(than, hook))
            return true;
    return false;
}

/* Whether it gained probes that it had no copies of. */
static bool update(struct attachments *attachments, struct attachment *attachment,
                   uint64_t families)
{
    const struct plan *plan = attachment->plan;
    GHashTable *withheld = hooks_to_withhold(attachments, attachment, families);
    bool is_first = !attachment->withheld;
    bool had_copies = attachment->copied_ns;
    bool gains =
        is_first || attachment->has_lost_probes || has_other_hooks(attachment->withheld, withheld);
    bool loses = !is_first && has_other_hooks(withheld, attachment->withheld);

    if (loses && ++attachment->withdrawals > WITHDRAWALS_MAX) {
        EACH_ENTRY (withheld, hook, obstacle)
            g_hash_table_insert(attachment->banned, hook,
                                GPOINTER_TO_UINT(obstacle) == OBSTACLE_ABSENT
                                    ? GUINT_TO_POINTER(OBSTACLE_WRITABLE)
                                    : obstacle);
        g_hash_table_foreach(attachment->banned, copy_entry, withheld);
    }
    if (g_hash_table_size(withheld))
        report_obstacles(attachments, attachment, withheld);
    g_clear_pointer(&attachment->withheld, g_hash_table_unref);
    attachment->withheld = withheld;
    attachment->has_lost_probes = false;
    attachments->has_withdrawn |= loses;
    if (is_first)
        linker_throttle(attachments->context->linker);
    if (gains || loses || attachment->version != plan->version ||
        attachment->served != (attachments->served & plan->shims))
        attach(attachments, attachment);
    if (attachment->probes)
        probe_set_guard(attachment->probes, !attachments->view->is_held);
    if ((gains || loses) && log_is_on())
        log_obstacles(attachments, attachment);
    return gains && attachment->probes && !had_copies;
}

void attachments_update(struct attachments *attachments, GPtrArray *newly_probed)
{
    match_plans(attachments);
    watch_code(attachments);
    uint64_t families = find_obstacles(attachments);

    EACH_ATTACHMENT (attachments, attachment)
        if (is_mapped(attachments, attachment->plan) && update(attachments, attachment, families) &&
            newly_probed)
            g_ptr_array_add(newly_probed, attachment->plan);
}

/* Bans the hooks at those offsets. Returns whether any of them had probes at that time. */
static bool ban(struct attachments *attachments, struct attachment *attachment,
                struct address_range offsets, enum obstacle obstacle, uint64_t time_ns)
{
    struct mapped_plan mapped = mapped_plan_of(attachments, attachment);
    g_autoptr(GHashTable) hooks = g_hash_table_new(NULL, NULL);

    obstacles_add_range(&mapped, offsets, obstacle, hooks);
    g_hash_table_foreach(hooks, copy_entry, attachment->banned);
    return attachment->probes && time_ns > attachment->probed_ns &&
           has_other_hooks(hooks, attachment->withheld);
}

bool images_hold(const GArray *code, const struct object *object, const struct kp_change *change)
{
    for (guint i = 0; i < code->len; i++) {
        const struct mapping *mapping = &g_array_index(code, struct mapping, i);

        if (mapping->object && (!object || mapping->object == object) &&
            range_holds(mapping_image(mapping, 0), change->start, change->start + change->length))
            return true;
    }
    return false;
}

/* Overlays and namespaces give a file several device numbers, so its size stands in for that. */
static bool is_file_of(const struct plan *plan, const struct kp_change *change)
{
    const struct stat *status = &plan->file->status;

    return (uint32_t)status->st_ino == (uint32_t)change->inode &&
           (uint64_t)status->st_size == change->file_size;
}

static void note_changed_data(struct attachments *attachments, const struct kp_lifecycle *record)
{
    const struct process_view *view = attachments->view;
    const struct kp_change *change = &record->change;
    struct address_range offsets = {change->offset, change->offset + change->length};

    /* The process must also wait for probes that are already being removed. */
    attachments->has_withdrawn |= !images_hold(view->space.code, NULL, change);
    EACH_ATTACHMENT (attachments, attachment) {
        const struct plan *plan = attachment->plan;

        if (!is_file_of(plan, change))
            continue;
        if (!is_mapped(attachments, plan))
            g_hash_table_iter_remove(&each_);
        else if (!(record->header.flags & KP_CHANGE_WAITS) &&
                 !images_hold(view->space.code, plan->object, change) &&
                 ban(attachments, attachment, offsets, OBSTACLE_DATA, record->header.time_ns))
            warn(attachments,
                 "%s mapped %s as data while that had probes, and may have read wrong bytes before "
                 "they came off; check what it made of them. `-- CMD` rules this out",
                 view->name, object_name(plan->object));
    }
}

static void note_changed_code(struct attachments *attachments, const struct kp_lifecycle *record)
{
    const struct process_view *view = attachments->view;
    uint64_t start = record->change.start;
    uint64_t end = start + record->change.length;

    for (guint i = 0; i < view->space.code->len; i++) {
        const struct mapping *mapping = &g_array_index(view->space.code, struct mapping, i);
        struct attachment *attachment = g_hash_table_lookup(
            attachments->by_plan, g_hash_table_lookup(view->plans, mapping->object));
        struct address_range offsets = {MAX(start, mapping->start), MIN(end, mapping->end)};

        if (!attachment || offsets.start >= offsets.end)
            continue;
        attachment->digest = 0;
        attachment->has_lost_probes |= record->header.flags & KP_CHANGE_DISCARDED;
        offsets.start += mapping->offset - mapping->start;
        offsets.end += mapping->offset - mapping->start;
        /* What the loader patches is known from the file, and has no probes. */
        if ((record->header.flags & (KP_CHANGE_WRITABLE | KP_CHANGE_WAITS)) == KP_CHANGE_WRITABLE &&
            mapping->kind != MAPPING_MOVED &&
            !dynamic_patches_code(mapping->object, 0, UINT64_MAX) &&
            ban(attachments, attachment, offsets, OBSTACLE_WRITABLE, record->header.time_ns))
            warn(attachments,
                 "%s made code of %s writable while that had probes, and a patch may have met them "
                 "before they came off. `-- CMD` rules this out",
                 view->name, object_name(mapping->object));
    }
}

void attachments_note_change(struct attachments *attachments, const struct kp_lifecycle *change)
{
    if (change->header.flags & KP_CHANGE_DATA && !attachments->context->probes_mapped_data)
        note_changed_data(attachments, change);
    if (change->header.flags & (KP_CHANGE_WRITABLE | KP_CHANGE_PROBED_CODE | KP_CHANGE_DISCARDED))
        note_changed_code(attachments, change);
}

void attachments_await_removal(struct attachments *attachments)
{
    if (attachments->has_withdrawn)
        linker_await_removal(attachments->context->linker, NULL, attachments->owner.pid,
                             UINT64_MAX);
    attachments->has_withdrawn = false;
}

bool attachments_are_exposed(const struct attachments *attachments, const struct plan *plan)
{
    const struct attachment *attachment = g_hash_table_lookup(attachments->by_plan, plan);

    return attachment && attachment->probes && !plan->file->has_lease;
}

void attachments_restore_copies(struct attachments *attachments)
{
    const struct process_view *view = attachments->view;

    EACH_ATTACHMENT (attachments, attachment) {
        struct mapped_plan mapped = mapped_plan_of(attachments, attachment);
        const char *file = object_name(attachment->plan->object);
        g_autoptr(GError) error = NULL;

        if (attachment->probed_ns && moved_code_restore(&mapped, &error) && !view->is_held)
            warn(attachments,
                 "%s copied probes along with the code of %s, and one that it reached before they "
                 "were taken out has killed it with SIGTRAP. `-- CMD` rules this out",
                 view->name, file);
        if (error)
            warn(attachments,
                 "%s copied probes along with the code of %s, and they cannot be taken out (%s): "
                 "restart it, or it may die of SIGTRAP",
                 view->name, file, error->message);
    }
}

bool attachments_had_copied_breakpoint(const struct attachments *attachments, uint64_t address)
{
    EACH_ATTACHMENT (attachments, attachment) {
        struct mapped_plan mapped = mapped_plan_of(attachments, attachment);

        if (attachment->probed_ns && moved_code_had_breakpoint(&mapped, address))
            return true;
    }
    return false;
}

void attachments_serve(struct attachments *attachments, const struct served *served)
{
    attachments->served = (attachments->served & ~served->among) | served->wholly;
    EACH_ATTACHMENT (attachments, attachment)
        if (attachment->withheld &&
            attachment->served != (attachments->served & attachment->plan->shims))
            attach(attachments, attachment);
}

void attachments_renew(struct attachments *attachments, pid_t anchor)
{
    attachments->owner.anchor = anchor;
    EACH_ATTACHMENT (attachments, attachment)
        if (attachment->withheld)
            attach(attachments, attachment);
}

bool attachments_were_in_time(const struct attachments *attachments, const struct plan *plan)
{
    const struct attachment *attachment = g_hash_table_lookup(attachments->by_plan, plan);

    return attachment && attachment->probes && probe_set_was_in_time(attachment->probes);
}

pid_t attachments_anchor(const struct attachments *attachments)
{
    return attachments->owner.anchor;
}

bool attachments_are_empty(const struct attachments *attachments)
{
    return !g_hash_table_size(attachments->by_plan);
}
