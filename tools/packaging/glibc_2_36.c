/* What the tool and libevent use of glibc 2.36, so that the archive's program runs on 2.34. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */

int pidfd_open(pid_t pid, unsigned flags)
{
    return (int)syscall(SYS_pidfd_open, pid, flags);
}

int pidfd_send_signal(int process, int signal, siginfo_t *details, unsigned flags)
{
    return (int)syscall(SYS_pidfd_send_signal, process, signal, details, flags);
}

int open_tree(int folder, const char *path, unsigned flags)
{
    return (int)syscall(SYS_open_tree, folder, path, flags);
}

int move_mount(int from_folder, const char *from, int to_folder, const char *to, unsigned flags)
{
    return (int)syscall(SYS_move_mount, from_folder, from, to_folder, to, flags);
}

int mount_setattr(int folder, const char *path, unsigned flags, struct mount_attr *attributes,
                  size_t size)
{
    return (int)syscall(SYS_mount_setattr, folder, path, flags, attributes, size);
}

void arc4random_buf(void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = getrandom((char *)buffer + done, size - done, 0);

        if (count < 0 && errno != EINTR)
            abort();
        done += count < 0 ? 0 : (size_t)count;
    }
}

uint32_t arc4random(void)
{
    uint32_t number = 0;

    arc4random_buf(&number, sizeof(number));
    return number;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
