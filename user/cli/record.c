/* `record`: wires a session to the outputs, and runs it until something ends it. */
#include "base/clock.h"
#include "base/text.h"
#include "capture/features.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/names.h"
#include "cli/record_options.h"
#include "cli/signals.h"
#include "cli/viewer.h"
#include "gpu/shims.h"
#include "output/metrics/server.h"
#include "peak/saved.h"

#include <unistd.h>

#define STEP_MS 20
#define REFRESH_NS (100 * NS_PER_MS)
#define COMMAND_TIMEOUT_NS (5 * NS_PER_S)

struct record_run {
    struct record_options options;
    const struct viewer *viewer;
    struct signals signals;
    uint64_t ignored_signals; /* as the tool found them */
    struct catalog *catalog;
    struct outputs *outputs;
    struct sink to_outputs;
    struct metrics_server *metrics;
    struct session *session;
    GHashTable *said_warnings;
    bool says_warnings;
    bool is_paused;
    uint64_t started_ns;
    uint64_t refreshed_ns;
    struct received_signal ending; /* the signal that ended the run, if one did */
};

static void fan_out(void *self, const struct event *event)
{
    struct record_run *run = self;

    sink_send(&run->to_outputs, event);
    if (run->metrics) {
        struct sink to_metrics = metrics_server_sink(run->metrics);

        sink_send(&to_metrics, event);
    }
    if (event_is_warning(event) && run->says_warnings &&
        g_hash_table_add(run->said_warnings, GUINT_TO_POINTER(event->label)))
        say("warning: %s", catalog_label(run->catalog, event->label));
}

static void prepare_command(struct record_run *run, const struct sink *sink)
{
    struct launch_command *command = &run->options.session.command;
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);

    command->environment = g_get_environ();
    command->has_shims = !run->options.no_shim && !run->options.session.request.no_gpu;
    if (command->has_shims)
        command->environment = shims_environment(command->environment, notes);
    for (guint i = 0; i < notes->len; i++)
        sink_warn(sink, run->catalog, "%s", (const char *)notes->pdata[i]);
    /* The command gets its signals through us, so we must be the last to stop. */
    signals_defer_suspension();
    command->signal_mask = run->signals.mask_before;
    command->ignored_signals = run->ignored_signals;
    command->writes_to_stderr = output_options_reserve_stdout(run->options.outputs);
    command->stays_off_terminal = run->viewer != NULL;
}

static bool start(struct record_run *run, GError **error)
{
    struct record_options *options = &run->options;
    const struct viewer *viewer = run->viewer;
    struct sink sink = {fan_out, run};

    options->session.command.open_files = raise_file_limit();
    if (!check_descriptors(error))
        return false;
    if (viewer && viewer->check && !viewer->check(viewer->self, error))
        return false;
    if (!viewer)
        output_options_announce_parts(options->outputs);
    run->outputs = outputs_open(options->outputs, run->catalog, error);
    if (!run->outputs)
        return false;
    run->to_outputs = outputs_sink(run->outputs);
    if (options->prometheus) {
        run->metrics = metrics_server_open(options->prometheus, run->catalog, error);
        if (!run->metrics)
            return false;
    }
    options->session.tags_kept_above_ns = output_options_recorded_above_ns(options->outputs);
    options->session.listener.show = say_progress_bar;
    options->session.request.inject.say = viewer ? NULL : say;
    if (options->session.command.arguments)
        prepare_command(run, &sink);
    run->session = session_open(&options->session, run->catalog, &sink, error);
    if (!run->session || !session_start(run->session, error))
        return false;
    run->started_ns = monotonic_ns();
    peaks_send(run->catalog, &sink);
    signals_wake_on(&run->signals, session_wakeup_fd(run->session));

    g_autofree char *what = session_describe(run->session);
    if (run->metrics)
        say("serving metrics at %s", metrics_server_url(run->metrics));
    say("tracing %s; Ctrl-C stops and reports", what);
    run->says_warnings = !viewer;
    return !viewer || viewer->start(viewer->self, run->outputs, run->catalog, error);
}

static void show_progress(const struct record_run *run, const struct progress *progress,
                          uint64_t now_ns)
{
    /* A command's own output would tear the line. */
    if (run->viewer || (session_launch(run->session) && progress->iterations_done < 0))
        return;
    g_autofree char *calls = text_count(progress->calls);
    g_autofree char *lost = text_count(progress->lost);
    g_autofree char *line =
        g_strdup_printf("%.1f s: %s calls of %" G_GUINT64_FORMAT " operations%s%s%s",
                        (double)(now_ns - run->started_ns) / NS_PER_S, calls, progress->operations,
                        progress->lost ? ", without detail: " : "", progress->lost ? lost : "",
                        run->is_paused ? " (paused)" : "");

    if (progress->iterations_done >= 0)
        say_progress_bar(line, progress->iterations_done);
    else
        say_progress("%s", line);
}

static enum viewer_action action_of(int signal)
{
    if (signal == SIGUSR1)
        return VIEWER_TOGGLE_PAUSE;
    if (signal == SIGUSR2)
        return VIEWER_RESET;
    return signal && signal != SIGCHLD ? VIEWER_STOP : VIEWER_CONTINUE;
}

/* Whether the run goes on. */
static bool apply_action(struct record_run *run, enum viewer_action action)
{
    if (action == VIEWER_TOGGLE_PAUSE) {
        run->is_paused = !run->is_paused;
        session_pause(run->session, run->is_paused);
    } else if (action == VIEWER_RESET) {
        session_reset(run->session);
    } else {
        return action != VIEWER_STOP;
    }
    if (!run->viewer)
        say("%s", action == VIEWER_RESET ? "statistics reset"
                  : run->is_paused       ? "paused"
                                         : "resumed");
    return true;
}

/* Whether the run goes on. */
static bool step(struct record_run *run)
{
    bool is_busy = session_step(run->session);

    if (session_launch(run->session) && launch_is_suspended(session_launch(run->session)))
        signals_allow_suspension();
    if (run->metrics) {
        metrics_server_set_sampling(run->metrics, session_is_sampling(run->session));
        metrics_server_serve(run->metrics);
    }
    if (run->viewer && !apply_action(run, run->viewer->tick(run->viewer->self, run->is_paused)))
        return false;

    uint64_t now_ns = monotonic_ns();
    struct progress progress = outputs_progress(run->outputs);
    /* Before the tick, which could begin a part that would stay empty. */
    if (progress.iterations_done >= 1 || session_is_over(run->session))
        return false;
    if (now_ns - run->refreshed_ns >= REFRESH_NS) {
        run->refreshed_ns = now_ns;
        outputs_tick(run->outputs);
        show_progress(run, &progress, now_ns);
    }

    uint64_t left_ms = (session_deadline_ns(run->session) - now_ns) / NS_PER_MS + 1;
    struct received_signal received =
        signals_next(&run->signals, (int)MIN(left_ms, is_busy ? 0 : STEP_MS));
    if (action_of(received.signal) == VIEWER_STOP)
        run->ending = received;
    return apply_action(run, action_of(received.signal));
}

/* Signals the command to end with the run, and waits a while for that. Returns its status. */
static int end_command(struct record_run *run, struct launch *launch)
{
    int signal = run->ending.signal ?: SIGTERM;
    uint64_t give_up_ns = monotonic_ns() + COMMAND_TIMEOUT_NS;

    launch_serve(launch);
    if (launch->status >= 0)
        return launch->status;
    if (!run->ending.from_terminal)
        kill(launch->pid, signal);
    if (launch_is_suspended(launch))
        kill(launch->pid, SIGCONT);
    while (launch->status < 0 && monotonic_ns() < give_up_ns) {
        signals_next(&run->signals, STEP_MS);
        launch_serve(launch);
    }
    if (launch->status < 0)
        say("the command (pid %d) is still running, untraced", launch->pid);
    /* The command did not fail if the tool ended it. */
    if (launch->status < 0 ||
        (!run->ending.signal && launch->status == SIGNAL_STATUS_BASE + SIGTERM))
        return STATUS_DONE;
    return launch->status;
}

/* Takes every signal that has come, and returns whether one asks for an end. */
static bool takes_stop_signal(struct record_run *run)
{
    bool has_one = false;

    for (struct received_signal received; (received = signals_next(&run->signals, 0)).signal;) {
        if (action_of(received.signal) != VIEWER_STOP)
            continue;
        run->ending = run->ending.signal ? run->ending : received;
        has_one = true;
    }
    return has_one;
}

/* Meanwhile a command must not be left stopped, nor the end of a recording unsaved. */
static bool waits_for_names(void *self)
{
    struct record_run *run = self;
    bool is_stopped = takes_stop_signal(run);

    if (session_launch(run->session))
        launch_serve(session_launch(run->session));
    outputs_tick(run->outputs);
    return !is_stopped;
}

static int trace_and_report(struct record_run *run)
{
    while (step(run))
        continue;
    if (run->viewer)
        run->viewer->stop(run->viewer->self);
    /* A text report on the terminal is about to show them anyway. */
    run->says_warnings =
        output_options_reserve_stdout(run->options.outputs) || !isatty(STDOUT_FILENO);
    GHashTable *objects = session_binaries(run->session);

    session_stop(run->session);
    outputs_tick(run->outputs);
    /* These were meant for the tracing: `timeout` sends two, and the target may end first. */
    takes_stop_signal(run);
    name_frames(run->catalog, run->options.outputs, objects, waits_for_names, run);
    g_hash_table_unref(objects);

    bool is_written = outputs_finish(run->outputs);
    struct launch *launch = session_launch(run->session);
    int status = launch ? end_command(run, launch) : STATUS_DONE;
    return is_written || status != STATUS_DONE ? status : STATUS_FAILED;
}

int record_with_viewer(int argc, char **argv, const struct viewer *viewer)
{
    struct record_run run = {.viewer = viewer, .says_warnings = true};
    g_autoptr(GError) error = NULL;

    /* First of all: --verbose starts a thread, for which glibc takes a signal. */
    run.ignored_signals = launch_ignored_signals();
    record_options_parse(&run.options, argc, argv, viewer ? viewer->usage : NULL,
                         viewer ? viewer->about : NULL);
    run.catalog = catalog_new();
    run.said_warnings = g_hash_table_new(NULL, NULL);
    signals_take(&run.signals);
    int status = start(&run, &error) ? trace_and_report(&run) : say_error(error);

    g_clear_pointer(&run.outputs, outputs_free);
    metrics_server_close(run.metrics);
    signals_restore(&run.signals);
    session_close(run.session);
    clear_progress();
    g_hash_table_unref(run.said_warnings);
    catalog_free(run.catalog);
    record_options_clear(&run.options);
    return status;
}

int command_record(int argc, char **argv)
{
    return record_with_viewer(argc, argv, NULL);
}
