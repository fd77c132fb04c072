#include "model/plumbing.h"

#include "event/interpreter.h"

#include <string.h>

/* Parts of the names by which CPython gets from a call to the callee, and of stripped functions. */
static const char *const passing_on[] = {
    "ectorcall",
    "PyObject_Call",
    "_PyObject_MakeTpCall",
    "PyCFunction_Call",
    "cfunction_call",
    "slot_tp_call",
    "_PyEval_Eval",
    "_PyEval_Vector",
    "_TAIL_CALL_",
    "do_call_core",
    "call_function",
    "StackRefSteal",
    "+0x",
};

/* How the functions begin by which other runtimes only start a thread or pass a call on. */
static const char *const trampolines[] = {
    "execute_native_thread_routine",
    "std::thread::_",
    "std::_Function_handler<",
    "std::function<",
    "std::__invoke",
    "pybind11::cpp_function::",
    "pybind11::detail::argument_loader<",
    "c10::Dispatcher::",
    "c10::KernelFunction::",
    "c10::impl::wrap_kernel_functor",
    "ffi_call",
    "runtime.goexit",
    "runtime.main",
    "std::rt::lang_start",
    "std::panic::catch_unwind",
    "std::panicking::try",
    "std::panicking::catch_unwind",
    "std::sys::backtrace::__rust_begin_short_backtrace",
    "std::sys_common::backtrace::__rust_begin_short_backtrace",
    "std::thread::Builder::spawn_unchecked",
    "core::ops::function::",
    "Builtins_InterpreterEntryTrampoline",
    "Builtins_JSEntry",
    "v8::internal::Execution::",
    "JavaCalls::call",
};

/* What the interpreter calls for its own work. */
static const char *const system_files[] = {"libc.so", "libm.so", "libpthread.so", "ld-", "[vdso]"};

static bool passes_call_on(const struct frame *frame)
{
    for (size_t i = 0; i < G_N_ELEMENTS(passing_on); i++)
        if (strstr(frame->name, passing_on[i]))
            return true;
    return false;
}

static bool is_in_system(const struct frame *frame)
{
    for (size_t i = 0; frame->kind == FRAME_NATIVE && i < G_N_ELEMENTS(system_files); i++)
        if (g_str_has_prefix(frame->file, system_files[i]))
            return true;
    return false;
}

bool is_extension_frame(const struct frame *frame)
{
    return frame->kind == FRAME_NATIVE && !is_interpreter_frame(frame) && !is_in_system(frame);
}

bool is_in_c_library(const struct frame *frame)
{
    return frame->kind == FRAME_NATIVE &&
           (g_str_has_prefix(frame->file, "libc.so") || g_str_equal(frame->file, "[vdso]"));
}

/* A program's entry has no name if it is stripped, but is then the caller of the C library. */
uint32_t stack_start(const struct catalog *catalog, uint32_t stack)
{
    uint32_t start = 0;

    for (; stack; stack = catalog_stack(catalog, stack)->callers) {
        const struct stack *level = catalog_stack(catalog, stack);
        const struct frame *frame = catalog_frame(catalog, level->frame);
        bool is_entry = !level->callers && (start || g_str_equal(frame->name, "_start"));

        if (frame->kind == FRAME_NOTE)
            return 0;
        start = is_entry || is_in_c_library(frame) ? start ?: stack : 0;
    }
    return start;
}

guint stack_start_depth(const struct catalog *catalog, uint32_t stack)
{
    guint depth = 0;

    for (stack = stack_start(catalog, stack); stack; stack = catalog_stack(catalog, stack)->callers)
        depth++;
    return depth;
}

/* Without Python frames, as at the start or in an unknown version, the native ones are all. */
struct plumbing plumbing_in(const struct report *report, uint32_t stack)
{
    const struct catalog *catalog = report->catalog;

    while (stack &&
           catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->kind != FRAME_PYTHON)
        stack = catalog_stack(catalog, stack)->callers;
    return (struct plumbing){.is_hidden = stack && !report->options.interpreter_frames};
}

bool is_next_plumbing(struct plumbing *pass, const struct frame *frame)
{
    bool is_innermost = !pass->has_seen_code;

    if (!pass->is_hidden || frame->kind == FRAME_KERNEL || frame->kind == FRAME_NOTE)
        return false;
    pass->has_seen_code = true;
    if (is_interpreter_frame(frame))
        return !is_innermost && (pass->has_seen_program || passes_call_on(frame));
    pass->has_seen_program |= !is_in_system(frame);
    return false;
}

static void mark_interpreter(const GArray *frames, bool *marks)
{
    const struct frame *all = (const struct frame *)frames->data;
    struct plumbing pass = {0};
    guint outermost = 0;

    for (guint i = 0; i < frames->len; i++)
        pass.is_hidden |= all[i].kind == FRAME_PYTHON;
    /* The program's entry stays, as the root that the stacks without Python frames have too. */
    while (pass.is_hidden && all[outermost].kind == FRAME_NOTE &&
           !g_str_equal(all[outermost].name, "[cut]"))
        outermost++;
    for (guint i = frames->len; i-- > 0;)
        marks[i] = is_next_plumbing(&pass, &all[i]) && i != outermost;
}

GArray *without_plumbing(const struct report *report, GArray *frames)
{
    if (report->options.interpreter_frames)
        return frames;
    struct frame *all = (struct frame *)frames->data;
    g_autofree bool *marks = g_new(bool, frames->len);
    guint kept = 0;

    mark_interpreter(frames, marks);
    for (guint i = 0; i < frames->len; i++)
        if (!marks[i])
            all[kept++] = all[i];
    return g_array_set_size(frames, kept);
}

static bool is_trampoline(const struct frame *frame)
{
    if (frame->kind == FRAME_PYTHON)
        return g_str_has_prefix(frame->file, "<frozen importlib") ||
               g_str_equal(frame->file, "<frozen runpy>") ||
               g_str_has_suffix(frame->file, "/runpy.py") ||
               (g_str_has_suffix(frame->file, "/threading.py") &&
                strstr(frame->name, "_bootstrap"));
    for (size_t i = 0; frame->kind == FRAME_NATIVE && i < G_N_ELEMENTS(trampolines); i++)
        if (g_str_has_prefix(frame->name, trampolines[i]))
            return true;
    return false;
}

void mark_all_plumbing(const GArray *frames, guint start_frames, bool *marks)
{
    const struct frame *all = (const struct frame *)frames->data;

    mark_interpreter(frames, marks);
    for (guint i = 0, code = 0; i < frames->len; i++)
        if (all[i].kind != FRAME_NOTE)
            marks[i] |= code++ < start_frames || is_trampoline(&all[i]);
}
