#include "output/metrics/listen.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static struct addrinfo *resolve(const char *text, GError **error)
{
    g_autoptr(GRegex) form = g_regex_new(
        "^\\s*(?:(?|\\[([^]]+)\\]|([^][:\\s]*)):)?([0-9]{1,5})\\s*$", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;

    g_regex_match(form, text, 0, &match);
    g_autofree char *host = g_match_info_fetch(match, 1);
    g_autofree char *port = g_match_info_fetch(match, 2);
    if (!port || !g_ascii_string_to_unsigned(port, 10, 0, G_MAXUINT16, NULL, NULL)) {
        fail_usage(error,
                   "--prometheus: '%s' is not [ADDR:]PORT; write it like 9464, 0.0.0.0:9464 or "
                   "[::1]:9464",
                   text);
        return NULL;
    }
    int status = getaddrinfo(*host ? host : "127.0.0.1", port, &hints, &found);
    if (status)
        fail_usage(error, "--prometheus: cannot look up '%s': %s; give an address of this machine",
                   host, gai_strerror(status));
    return found;
}

static const char *advice(int code)
{
    switch (code) {
    case EADDRINUSE:
        return "; choose another port";
    case EADDRNOTAVAIL:
        return "; give an address of this machine";
    case EACCES:
        return "; choose a port from 1024 up";
    default:
        return "";
    }
}

static char *bound_address(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";

    getsockname(fd, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    return g_strdup_printf(strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

int listen_on(const char *text, char **bound, GError **error)
{
    struct addrinfo *address = resolve(text, error);
    int on = 1;

    if (!address)
        return -1;
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0) {
        *bound = bound_address(fd);
    } else {
        fail(error, "--prometheus: cannot listen on %s: %s%s", text, g_strerror(errno),
             advice(errno));
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    freeaddrinfo(address);
    return fd;
}
