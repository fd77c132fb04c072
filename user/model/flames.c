#include "model/flames.h"

#include "event/pytorch.h"
#include "model/plumbing.h"
#include "model/table.h"

#include <string.h>

const char *weight_name(enum weight weight)
{
    static const char *const names[] = {"time", "time", "calls", "bytes", "cpu", "wait", "wall"};

    return names[weight];
}

enum weight flames_choose_weight(const struct report *report, enum weight weight)
{
    if (weight != WEIGHT_DEFAULT)
        return weight;
    for (guint i = 0; i < report->rows->len; i++) {
        const struct row *row = report->rows->pdata[i];

        if (row_time_ns(row) && !is_pytorch_range(row->operation))
            return WEIGHT_TIME;
    }
    if (report->cpu_samples)
        return WEIGHT_CPU;
    return report->waits->len ? WEIGHT_WALL : WEIGHT_TIME;
}

const char *flames_why_empty(const struct report *report, enum weight weight)
{
    return weight_has_waits(weight) && !report->threads->len
               ? "no waits were recorded, so the weights wait and wall are empty; record with "
                 "--wall"
               : NULL;
}

static struct frame frame_of_operation(const struct operation *operation)
{
    return (struct frame){
        .name = operation->name,
        .file = operation->kind == KIND_MARKER ? "" : operation->object,
        .kind = operation->kind == KIND_MARKER ? FRAME_MARKER : FRAME_NATIVE,
    };
}

struct frame operation_frame(const struct report *report, uint32_t id)
{
    const struct operation *operation = catalog_operation(report->catalog, id);
    struct frame frame = frame_of_operation(operation);

    frame.name = report_operation_title(report, operation);
    if (is_later_variant(operation))
        frame.file = "";
    return frame;
}

static void append_callers(GArray *frames, const struct catalog *catalog, uint32_t stack,
                           uint32_t parent)
{
    guint first = frames->len;

    for (uint32_t id = stack; id; id = catalog_stack(catalog, id)->callers)
        g_array_append_vals(frames, catalog_frame(catalog, catalog_stack(catalog, id)->frame), 1);
    for (uint32_t id = stack ? 0 : parent; id; id = catalog_path(catalog, id)->parent) {
        struct frame frame =
            frame_of_operation(catalog_operation(catalog, catalog_path(catalog, id)->operation));

        g_array_append_val(frames, frame);
    }
    for (guint end = frames->len; first + 1 < end; first++, end--) {
        struct frame inner = g_array_index(frames, struct frame, first);

        g_array_index(frames, struct frame, first) = g_array_index(frames, struct frame, end - 1);
        g_array_index(frames, struct frame, end - 1) = inner;
    }
}

GArray *caller_frames(const struct catalog *catalog, uint32_t stack, uint32_t parent)
{
    GArray *frames = g_array_new(FALSE, FALSE, sizeof(struct frame));

    append_callers(frames, catalog, stack, parent);
    return frames;
}

/* The notes of a line, which last until the next. */
struct line_texts {
    GString *root;
    GString *thread;
    GString *state;
};

static void append_note(GArray *frames, const char *text)
{
    g_array_append_vals(frames, &(struct frame){text, "", 0, .kind = FRAME_NOTE}, 1);
}

static const char *name_root(GString *root, const struct catalog *catalog,
                             const struct flame_line *line)
{
    uint32_t id = line->source->process;

    g_string_assign(root, id ? catalog_process(catalog, id)->name : "[other]");
    if (id && line->source->is_by_process)
        g_string_append_printf(root, " (%u)", catalog_process(catalog, id)->pid);
    if (line->kind == LINE_DEVICE)
        g_string_append(root, " [device]");
    return root->str;
}

static void fill_frames(GArray *frames, const struct line_texts *texts, const struct report *report,
                        const struct flame_line *line)
{
    const struct weighted_stack *stack = line->source;

    g_array_set_size(frames, 0);
    append_note(frames, name_root(texts->root, report->catalog, line));
    if (stack->is_partial)
        append_note(frames, "[partial]");
    if (stack->is_without_detail)
        append_note(frames, "[detail lost]");
    if (stack->is_summed)
        append_note(frames, "[quick calls]");
    if (stack->is_idle)
        append_note(frames, "[idle]");
    if (stack->tid) {
        g_string_printf(texts->thread, "[%s %u]", stack->thread ?: "thread", stack->tid);
        append_note(frames, texts->thread->str);
    }
    append_callers(frames, report->catalog, stack->stack, stack->parent);
    if (stack->operation) {
        struct frame frame = operation_frame(report, stack->operation);

        g_array_append_val(frames, frame);
    } else if (line->kind == LINE_BLOCKED) {
        g_string_printf(texts->state, "[blocked: %s]", wait_reason_name(stack->reason));
        append_note(frames, texts->state->str);
    } else if (line->kind == LINE_RUNNABLE) {
        append_note(frames, "[runnable]");
    }
}

static uint64_t weight_of(const struct weighted_stack *stack, enum weight weight,
                          enum line_kind kind)
{
    const uint64_t on_host[] = {[WEIGHT_TIME] = stack->self_ns,
                                [WEIGHT_CALLS] = stack->calls,
                                [WEIGHT_BYTES] = stack->bytes,
                                [WEIGHT_CPU] = stack->cpu_ns,
                                [WEIGHT_WALL] = stack->cpu_ns};

    if (kind == LINE_HOST)
        return on_host[weight];
    if (kind == LINE_DEVICE)
        return weight == WEIGHT_TIME ? stack->device_ns : 0;
    if (!weight_has_waits(weight))
        return 0;
    return kind == LINE_BLOCKED ? stack->blocked_ns : stack->runnable_ns;
}

static void walk(const struct report *report, enum weight weight, bool keeps_plumbing,
                 flame_visitor *visit, void *data)
{
    g_autoptr(GArray) marks = g_array_new(FALSE, FALSE, sizeof(bool));
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct frame));
    g_autoptr(GString) root = g_string_new(NULL);
    g_autoptr(GString) thread = g_string_new(NULL);
    g_autoptr(GString) state = g_string_new(NULL);

    weight = flames_choose_weight(report, weight);
    if (flames_why_empty(report, weight))
        return;
    for (enum line_kind kind = LINE_HOST; kind <= LINE_RUNNABLE; kind++) {
        for (guint i = 0; i < report->stacks->len; i++) {
            const struct weighted_stack *stack =
                &g_array_index(report->stacks, struct weighted_stack, i);
            struct flame_line line = {stack, .kind = kind,
                                      .weight = weight_of(stack, weight, kind)};

            if (!line.weight)
                continue;
            fill_frames(frames, &(struct line_texts){root, thread, state}, report, &line);
            if (keeps_plumbing) {
                g_array_set_size(marks, frames->len);
                mark_all_plumbing(frames, stack_start_depth(report->catalog, stack->stack),
                                  (bool *)marks->data);
                g_array_index(marks, bool, frames->len - 1) &= !stack->operation;
                line.is_plumbing = (const bool *)marks->data;
            } else {
                without_plumbing(report, frames);
            }
            line.frames = (const struct frame *)frames->data;
            line.depth = frames->len;
            visit(&line, data);
        }
    }
}

void flames_walk(const struct report *report, enum weight weight, flame_visitor *visit, void *data)
{
    walk(report, weight, false, visit, data);
}

void flames_walk_with_plumbing(const struct report *report, enum weight weight,
                               flame_visitor *visit, void *data)
{
    walk(report, weight, true, visit, data);
}

void frame_append_label(GString *text, const struct frame *frame)
{
    g_string_append(text, frame->name);
    if (frame->kind == FRAME_KERNEL)
        g_string_append(text, "_[k]");
    const char *source = frame->kind == FRAME_PYTHON ? frame->file : frame->source;

    if (!source || !source[0])
        return;
    const char *slash = strrchr(source, '/');
    g_string_append_printf(text, " (%s", slash ? slash + 1 : source);
    if (frame->line)
        g_string_append_printf(text, ":%u", frame->line);
    g_string_append_c(text, ')');
}

static int costliest_first(const void *left, const void *right)
{
    const struct weighted_stack *one = left;
    const struct weighted_stack *other = right;
    int order = DESCENDING(one->self_ns + one->device_ns, other->self_ns + other->device_ns);

    return order ? order : DESCENDING(one->calls, other->calls);
}

GArray *row_callers(const struct report *report, const struct row *row)
{
    GArray *callers = g_array_new(FALSE, FALSE, sizeof(struct weighted_stack));

    for (guint i = 0; i < report->stacks->len; i++) {
        const struct weighted_stack *stack =
            &g_array_index(report->stacks, struct weighted_stack, i);

        if (stack->operation == row->operation_id &&
            (!stack->is_by_process || stack->process == row->process_id))
            g_array_append_vals(callers, stack, 1);
    }
    g_array_sort(callers, costliest_first);
    return callers;
}
