#include "output/destination.h"

#include "base/invoker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BUFFER_BYTES (256U << 10)
#define LINKS_MAX 40
#define NEW_FILE_MODE 0666

struct destination {
    char *name; /* as it was given */
    char *file;
    char *draft; /* NULL while the new file has no name */
    int fd;
    int failure; /* the first errno */
    FILE *stream;
    char buffer[BUFFER_BYTES];
};

static bool leads_to(const char *path, int fd)
{
    struct stat named;
    struct stat opened;

    return stat(path, &named) == 0 && fstat(fd, &opened) == 0 && named.st_dev == opened.st_dev &&
           named.st_ino == opened.st_ino;
}

bool path_is_stdout(const char *path)
{
    return strcmp(path, "-") == 0 || leads_to(path, STDOUT_FILENO);
}

bool path_is_stream(const char *path)
{
    struct stat status;

    return path_is_stdout(path) || leads_to(path, STDERR_FILENO) ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

static void do_nothing(int number)
{
    (void)number;
}

/* A handler, unlike SIG_IGN, is not passed on to a command that is started later. */
static void survive(int number)
{
    struct sigaction action;

    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        sigaction(number, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART},
                  NULL);
}

static ssize_t write_all(void *cookie, const char *bytes, size_t size)
{
    struct destination *destination = cookie;

    for (size_t done = 0; done < size && !destination->failure;) {
        ssize_t written = write(destination->fd, bytes + done, size - done);

        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){destination->fd, POLLOUT, 0}, 1, -1);
        else if (errno != EINTR)
            destination->failure = errno;
    }
    return (ssize_t)size;
}

/* Unlike realpath, this follows a link to a file that does not exist yet. */
static char *follow_links(const char *path)
{
    char *file = g_strdup(path);
    char *target;

    for (int links = 0; links < LINKS_MAX && (target = g_file_read_link(file, NULL)); links++) {
        g_autofree char *folder = g_path_get_dirname(file);

        g_free(file);
        file =
            g_path_is_absolute(target) ? g_strdup(target) : g_build_filename(folder, target, NULL);
        g_free(target);
    }
    return file;
}

static char *draft_name(const char *file)
{
    g_autofree char *folder = g_path_get_dirname(file);

    return g_strdup_printf("%s/.kprof-bpf-%08x%08x", folder, g_random_int(), g_random_int());
}

/* Without a name where the file system allows, so that SIGKILL leaves nothing behind. */
static int open_draft(struct destination *destination, mode_t mode)
{
    g_autofree char *folder = g_path_get_dirname(destination->file);
    int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);

    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    destination->draft = draft_name(destination->file);
    return open(destination->draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
}

/* Some file systems have no owners or modes, and their files are no less written. */
static void set_owner(int fd, const struct stat *old)
{
    struct identity owner = invoker();

    if (old && owner.uid == getuid())
        owner = (struct identity){old->st_uid, old->st_gid};
    if (old || owner.uid != getuid())
        (void)!fchown(fd, owner.uid, owner.gid);
    if (old)
        fchmod(fd, old->st_mode & ACCESSPERMS);
}

static int open_path(struct destination *destination, const char *path)
{
    struct stat old;

    if (path_is_stdout(path) || leads_to(path, STDERR_FILENO))
        return fcntl(path_is_stdout(path) ? STDOUT_FILENO : STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
    /* The kernel follows the links first, so its rules on links in shared folders apply. */
    bool exists = stat(path, &old) == 0;
    if (!exists && (errno != ENOENT || !path[0]))
        return -1;
    if (exists && (!S_ISREG(old.st_mode) || !old.st_nlink))
        return open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (exists && eaccess(path, W_OK) != 0)
        return -1;
    destination->file = follow_links(path);
    int fd = open_draft(destination, exists ? S_IRUSR | S_IWUSR : NEW_FILE_MODE);
    if (fd >= 0)
        set_owner(fd, exists ? &old : NULL);
    return fd;
}

static const char *advice(int number)
{
    switch (number) {
    case ENOENT:
        return "; create its folder, or choose another path";
    case EISDIR:
        return "; name a file in it";
    case ENOSPC:
    case EDQUOT:
        return "; free some space, or choose another path";
    default:
        return "; choose another path";
    }
}

static bool fail_to_write(const struct destination *destination, int number, GError **error)
{
    if (strcmp(destination->name, "-") == 0)
        return fail(error, "cannot write to standard output: %s", g_strerror(number));
    return fail(error, "cannot write %s: %s%s", destination->name, g_strerror(number),
                advice(number));
}

struct destination *destination_open(const char *path, GError **error)
{
    g_autoptr(Destination) destination = g_new0(struct destination, 1);

    destination->name = g_strdup(path);
    destination->fd = open_path(destination, path);
    if (destination->fd < 0) {
        fail_to_write(destination, errno, error);
        return NULL;
    }
    survive(SIGPIPE);
    survive(SIGXFSZ);
    destination->stream =
        fopencookie(destination, "w", (cookie_io_functions_t){.write = write_all});
    setvbuf(destination->stream, destination->buffer, _IOFBF, BUFFER_BYTES);
    return g_steal_pointer(&destination);
}

void destination_free(struct destination *destination)
{
    if (!destination)
        return;
    destination->failure = ECANCELED;
    if (destination->stream)
        fclose(destination->stream);
    if (destination->fd >= 0)
        close(destination->fd);
    if (destination->draft)
        unlink(destination->draft);
    g_free(destination->name);
    g_free(destination->file);
    g_free(destination->draft);
    g_free(destination);
}

FILE *destination_stream(const struct destination *destination)
{
    return destination->stream;
}

const char *destination_file(const struct destination *destination)
{
    return destination->file;
}

bool destination_is_terminal(const struct destination *destination)
{
    return isatty(destination->fd);
}

bool destination_takes_colour(const struct destination *destination)
{
    const char *no_colour = g_getenv("NO_COLOR");

    return destination_is_terminal(destination) && !(no_colour && no_colour[0]) &&
           g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

static bool put_in_place(struct destination *destination)
{
    if (fsync(destination->fd) != 0)
        return false;
    if (!destination->draft) {
        g_autofree char *nameless = g_strdup_printf("/proc/self/fd/%d", destination->fd);

        destination->draft = draft_name(destination->file);
        if (linkat(AT_FDCWD, nameless, AT_FDCWD, destination->draft, AT_SYMLINK_FOLLOW) != 0)
            return false;
    }
    if (rename(destination->draft, destination->file) != 0)
        return false;
    g_clear_pointer(&destination->draft, g_free);
    return true;
}

bool destination_commit(struct destination *destination, GError **error)
{
    fflush(destination->stream);
    if (destination->failure && destination->failure != EPIPE)
        return fail_to_write(destination, destination->failure, error);
    if (destination->file && !put_in_place(destination))
        return fail_to_write(destination, errno, error);
    return true;
}
