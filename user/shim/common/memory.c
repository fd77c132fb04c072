/* Makes the channel, offers it to the tool, and notices when that has gone. */
#include "shim/common/memory.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define QUOTE(word) #word
#define TEXT_OF(macro) QUOTE(macro)
#define HANDOVER_TIMEOUT_NS (5 * NS_PER_S)
#define HEARTBEAT_TIMEOUT_NS (500 * NS_PER_MS)
/* Where the program has closed the descriptor, only the heartbeat is left to go by. */
#define NO_DESCRIPTOR_TIMEOUT_NS (60 * NS_PER_S)
#define EARLY_TIMEOUT_NS (2 * NS_PER_S)
/* A program that has closed one of its standard streams may count on getting that number next. */
#define LOWEST_DESCRIPTOR 10

struct kp_channel *_Atomic shared_channel;
unsigned fork_count;
_Atomic uint64_t used_text_words = 1;

static struct {
    pthread_mutex_t lock;
    struct kp_channel *_Atomic inherited;
    int fd;
    struct stat file;
    unsigned serves;
    bool holds_back;
    bool starts_early;
    _Atomic uint64_t checked_ns;
} memory = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* glibc has `fstat` as a function only from 2.33, and then makes this call. */
static bool read_status(int fd, struct stat *file)
{
    return syscall(SYS_newfstatat, fd, "", file, AT_EMPTY_PATH) == 0;
}

/* A program may close descriptors that it did not open, and use their numbers again. */
static bool has_descriptor(void)
{
    struct stat file;

    return read_status(memory.fd, &file) && file.st_ino == memory.file.st_ino &&
           file.st_dev == memory.file.st_dev;
}

static void await_hang_up(int socket)
{
    struct pollfd hang_up = {.fd = socket, .events = POLLIN};
    uint64_t end_ns = monotonic_ns() + HANDOVER_TIMEOUT_NS;

    for (uint64_t now_ns; (now_ns = monotonic_ns()) < end_ns;)
        if (poll(&hang_up, 1, (int)((end_ns - now_ns) / NS_PER_MS) + 1) >= 0 || errno != EINTR)
            return;
}

static void hand_over(int fd)
{
    const char *name = secure_getenv(KP_SHIM_SOCKET_VARIABLE);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = name ? strlen(name) : 0;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);

    if (!length || length >= sizeof(address.sun_path))
        return;
    memcpy(address.sun_path + 1, name, length);
    *rights = (struct cmsghdr){CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
    int tool = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (tool < 0)
        return;
    if (connect(tool, (struct sockaddr *)&address,
                offsetof(struct sockaddr_un, sun_path) + 1 + length) == 0 &&
        sendmsg(tool, &message, MSG_NOSIGNAL) == 1)
        await_hang_up(tool);
    close(tool);
}

static int make_file(void)
{
    struct rlimit size = {0};

    /* Growing a file past this limit raises SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &size) != 0 || size.rlim_cur < sizeof(struct kp_channel))
        return -1;
    int low = memfd_create(TEXT_OF(KP_SHIM_PROVIDER), MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (low < 0)
        return -1;
    int fd = fcntl(low, F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR);
    close(low);
    if (fd < 0 || (ftruncate(fd, sizeof(struct kp_channel)) == 0 && read_status(fd, &memory.file) &&
                   fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0))
        return fd;
    close(fd);
    return -1;
}

static void start_early(struct kp_channel *channel)
{
    channel->early_ns = monotonic_ns();
    channel->heartbeat_ns = channel->early_ns + EARLY_TIMEOUT_NS;
    channel->ring_words = KP_EARLY_RING_WORDS;
    channel->wants = KP_WANTS_CALLS | KP_WANTS_ARGUMENTS;
    channel->session = KP_EARLY_SESSION;
}

static void copy_texts(struct kp_channel *to, const struct kp_channel *from)
{
    uint64_t words = used_text_words;

    memcpy(to->texts, from->texts,
           (words < KP_CHANNEL_TEXT_WORDS ? words : KP_CHANNEL_TEXT_WORDS) * sizeof(*to->texts));
}

/* With the lock held. */
static void make_channel(void)
{
    struct kp_channel *inherited = memory.inherited;
    int fd = make_file();
    struct kp_channel *channel =
        fd < 0 ? MAP_FAILED
               : mmap(NULL, sizeof(*channel), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (channel != MAP_FAILED) {
        madvise(channel, sizeof(*channel), MADV_DONTDUMP);
        if (inherited)
            copy_texts(channel, inherited);
        else if (memory.starts_early)
            start_early(channel);
        strcpy(channel->api, TEXT_OF(KP_SHIM_PROVIDER)); /* NOLINT: a literal that fits */
        channel->pid = (uint32_t)getpid();
        channel->version = KP_CHANNEL_VERSION;
        channel->serves = memory.serves;
        channel->holds_back = memory.holds_back;
        atomic_thread_fence(memory_order_release);
        channel->magic = KP_CHANNEL_MAGIC;
        memory.fd = fd;
        hand_over(fd);
        shared_channel = channel;
    } else if (fd >= 0) {
        close(fd);
    }
    memory.inherited = NULL;
    if (inherited)
        munmap(inherited, sizeof(*inherited));
}

/* Most children exec at once, so the rest waits for a call. */
static void in_child(void)
{
    int saved_errno = errno;

    pthread_mutex_init(&memory.lock, NULL);
    fork_count++;
    if (shared_channel && has_descriptor())
        close(memory.fd);
    if (shared_channel)
        memory.inherited = atomic_exchange(&shared_channel, NULL);
    errno = saved_errno;
}

SELDOM static void make_if(bool (*is_due)(void))
{
    int saved_errno = errno;
    int cancel_state = 0;

    /* The calls in there are cancellation points, and the API's call may be none. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&memory.lock);
    if (is_due())
        make_channel();
    pthread_mutex_unlock(&memory.lock);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

static bool is_first_open(void)
{
    static bool was_opened;

    if (was_opened)
        return false;
    was_opened = true;
    pthread_atfork(NULL, NULL, in_child);
    return true;
}

static bool is_new_child(void)
{
    return memory.inherited != NULL;
}

bool sender_open(unsigned serves, bool holds_back)
{
    memory.holds_back = holds_back;
    sender_serve(memory.serves | serves);
    make_if(is_first_open);
    return memory_of_process() != NULL;
}

bool sender_open_early(void)
{
    memory.starts_early = true;
    return sender_open(0, false);
}

struct kp_channel *memory_of_process(void)
{
    if (!shared_channel && is_new_child())
        make_if(is_new_child);
    return shared_channel;
}

void sender_serve(unsigned serves)
{
    struct kp_channel *channel = shared_channel;

    memory.serves = serves;
    if (channel)
        channel->serves = serves;
}

/* A tool that is only stopped or busy still has its lock, and gets its counts later. */
bool memory_check_listener(struct kp_channel *channel, uint32_t session, uint64_t now_ns)
{
    struct flock lock = {.l_type = F_RDLCK};

    if (now_ns < channel->heartbeat_ns + HEARTBEAT_TIMEOUT_NS ||
        now_ns < memory.checked_ns + HEARTBEAT_TIMEOUT_NS)
        return true;
    int saved_errno = errno;
    memory.checked_ns = now_ns;
    bool is_gone = has_descriptor()
                       ? fcntl(memory.fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK
                       : now_ns > channel->heartbeat_ns + NO_DESCRIPTOR_TIMEOUT_NS;
    errno = saved_errno;
    if (is_gone)
        atomic_compare_exchange_strong(&channel->session, &session, 0);
    return !is_gone;
}

uint32_t sender_session(void)
{
    struct kp_channel *channel = memory_of_process();
    uint32_t session = channel ? channel->session : 0;

    return session && memory_check_listener(channel, session, monotonic_ns()) ? session : 0;
}

bool sender_is_in_session(uint32_t session)
{
    struct kp_channel *channel = shared_channel;

    return channel && channel->session == session;
}

unsigned sender_wants(void)
{
    struct kp_channel *channel = memory_of_process();

    return channel && channel->session ? channel->wants : 0;
}

void sender_ended(uint32_t session)
{
    struct kp_channel *channel = shared_channel;

    if (channel)
        channel->ended_session = session;
}
