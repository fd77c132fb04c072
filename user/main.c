#include "cli/commands.h"
#include "naming/naming.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LARGE_BLOCK_BYTES (128 << 10)
#define SPARE_HEAP_BYTES (1 << 20)

static const struct subcommand {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *about;
} subcommands[] = {
    {"record", command_record, "trace, then report (the default)"},
    {"top", command_top, "the same table, live"},
    {"list", command_list, "what can be traced in a process or a file"},
    {"report", command_report, "any output from recordings; several are merged"},
    {"diff", command_diff, "what got slower or faster between two recordings"},
    {"peak", command_peak, "what each OpenCL device can reach"},
    {"doctor", command_doctor, "what this machine supports, and how to fix the rest"},
};

static void print_overview(FILE *stream)
{
    fputs("Usage: kprof-bpf [COMMAND] [OPTIONS]\n"
          "Shows which GPU kernels, transfers and functions take a process's time.\n\n"
          "  sudo kprof-bpf -p PID                 a running process, until Ctrl-C\n"
          "  sudo kprof-bpf -p PID -f 'parse*'     and these functions of it\n"
          "  sudo kprof-bpf -o run.html -- CMD     a command, with a page to share\n\n"
          "Commands:\n",
          stream);
    for (size_t i = 0; i < G_N_ELEMENTS(subcommands); i++)
        fprintf(stream, "  %-8s %s\n", subcommands[i].name, subcommands[i].about);
    fputs("\nTARGET is -p PID, -n NAME, -a, --cgroup PATH or -- CMD [ARG...].\n"
          "Each command takes --help.\n",
          stream);
}

static const struct subcommand *find_subcommand(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(subcommands); i++)
        if (strcmp(name, subcommands[i].name) == 0)
            return &subcommands[i];
    return NULL;
}

/* Otherwise a file of ours would take the number of a closed stream, and be written to as one. */
static void fill_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

int main(int argc, char **argv)
{
    /* Left to itself, glibc raises this to 32 MB, and then keeps the large blocks that we free. */
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
    mallopt(M_TRIM_THRESHOLD, SPARE_HEAP_BYTES);
    fill_closed_streams();
    naming_child_main(argc, argv);
    if (argc < 2) {
        print_overview(stderr);
        return STATUS_USAGE;
    }
    if (g_strv_contains((const char *[]){"--version", "-V", "version", NULL}, argv[1])) {
        puts("kprof-bpf " KPROF_VERSION);
        return STATUS_DONE;
    }
    if (g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, argv[1])) {
        const struct subcommand *asked = argc > 2 ? find_subcommand(argv[2]) : NULL;

        if (!asked) {
            print_overview(stdout);
            puts("");
            asked = subcommands;
        }
        return asked->run(2, (char *[]){(char *)asked->name, "--help", NULL});
    }
    const struct subcommand *subcommand = find_subcommand(argv[1]);
    if (subcommand)
        return subcommand->run(argc - 1, argv + 1);
    argv[0] = "record";
    return command_record(argc, argv);
}
