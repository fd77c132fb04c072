/*
 * Whatever clients do, they get a bounded share of time (one short turn a call), of descriptors
 * (the oldest client makes room for a new one) and of memory (they share the last few answers).
 */
#include "output/metrics/server.h"

#include "base/clock.h"
#include "output/metrics/metrics.h"
#include "output/metrics/profiles.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define TURN_US 3000
#define CLIENTS_MAX 64
/* Fewer than CLIENTS_MAX, so that a burst cannot push out a client before it was heard. */
#define ACCEPTS_PER_TURN 16
#define REQUEST_BYTES_MAX 16384
#define IDLE_SECONDS 30
#define ANSWER_REUSE_NS (250 * NS_PER_MS)
#define ANSWERS_KEPT 4

struct http_client {
    struct bufferevent *stream; /* our own reference keeps its descriptor from being reused */
    uint64_t answer_number;     /* 0 before it has asked */
};

struct metrics_server {
    struct metrics *metrics;
    struct profiles *profiles;
    bool is_sampling;
    char *url;
    struct event_base *loop;
    struct event *turn_timer;
    struct evhttp *http;
    struct evconnlistener *listener;
    GArray *clients; /* oldest first */
    unsigned accepted_this_turn;
    GBytes *answer;
    uint64_t answer_number;
    uint64_t answer_ns;
};

static struct http_client *client_at(const struct metrics_server *server, guint index)
{
    return &g_array_index(server->clients, struct http_client, index);
}

/* libevent frees the connection when it next sees the socket. */
static void close_client(struct metrics_server *server, guint index)
{
    struct bufferevent *stream = client_at(server, index)->stream;

    shutdown(bufferevent_getfd(stream), SHUT_RDWR);
    bufferevent_decref(stream);
    g_array_remove_index(server->clients, index);
}

static void close_finished_and_slow_clients(struct metrics_server *server)
{
    for (guint i = server->clients->len; i-- > 0;) {
        const struct http_client *client = client_at(server, i);
        bufferevent_event_cb on_event = NULL;

        /* libevent 2.1 tells of a connection's end in no other way than by clearing this. */
        bufferevent_getcb(client->stream, NULL, NULL, &on_event, NULL);
        if (!on_event || (client->answer_number &&
                          server->answer_number - client->answer_number >= ANSWERS_KEPT))
            close_client(server, i);
    }
}

static struct bufferevent *accept_client(struct event_base *loop, void *self)
{
    struct metrics_server *server = self;
    struct http_client client = {.stream = bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE)};

    if (server->clients->len == CLIENTS_MAX)
        close_client(server, 0);
    if (++server->accepted_this_turn == ACCEPTS_PER_TURN)
        evconnlistener_disable(server->listener);
    /* Without a limit, what a client sends while it is being answered would pile up. */
    bufferevent_setwatermark(client.stream, EV_READ, 0, (size_t)2 * REQUEST_BYTES_MAX);
    bufferevent_incref(client.stream);
    g_array_append_val(server->clients, client);
    return client.stream;
}

/* accept failed, most likely for lack of descriptors, so it is tried again in the next turn. */
static void pause_listener(struct evconnlistener *listener, void *unused G_GNUC_UNUSED)
{
    evconnlistener_disable(listener);
}

static void refresh_answer(struct metrics_server *server)
{
    if (server->answer && monotonic_ns() - server->answer_ns < ANSWER_REUSE_NS)
        return;
    g_bytes_unref(server->answer);
    server->answer = g_string_free_to_bytes(metrics_text(server->metrics));
    server->answer_number++;
    server->answer_ns = monotonic_ns();
}

static void release_answer(const void *data G_GNUC_UNUSED, size_t size G_GNUC_UNUSED, void *answer)
{
    g_bytes_unref(answer);
}

static void answer_scrape(struct evhttp_request *request, void *self)
{
    struct metrics_server *server = self;
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));

    refresh_answer(server);
    for (guint i = 0; i < server->clients->len; i++)
        if (client_at(server, i)->stream == stream)
            client_at(server, i)->answer_number = server->answer_number;
    if (evhttp_request_get_command(request) == EVHTTP_REQ_GET)
        evbuffer_add_reference(
            evhttp_request_get_output_buffer(request), g_bytes_get_data(server->answer, NULL),
            g_bytes_get_size(server->answer), release_answer, g_bytes_ref(server->answer));
    evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    evhttp_add_header(headers, "Connection", "close");
    evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

static void answer_other(struct evhttp_request *request, void *unused G_GNUC_UNUSED)
{
    evhttp_send_error(request, HTTP_NOTFOUND,
                      "Not Found: the metrics are at /metrics, and profiles at " PROFILE_PATH);
}

static void end_turn(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *loop)
{
    event_base_loopbreak(loop);
}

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

/* A non-blocking socket, or -1. Without an address it is on loopback; port 0 takes a free one. */
static int listen_on(const char *text, char **bound, GError **error)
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

static bool start_http(struct metrics_server *server, int fd)
{
    server->loop = event_base_new();
    if (server->loop)
        server->listener = evconnlistener_new(server->loop, NULL, NULL,
                                              LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    if (!server->listener)
        return false;
    server->turn_timer = evtimer_new(server->loop, end_turn, server->loop);
    server->http = evhttp_new(server->loop);
    evhttp_bind_listener(server->http, server->listener);
    evconnlistener_set_error_cb(server->listener, pause_listener);
    evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(server->http, REQUEST_BYTES_MAX);
    evhttp_set_max_body_size(server->http, 0);
    evhttp_set_timeout(server->http, IDLE_SECONDS);
    evhttp_set_bevcb(server->http, accept_client, server);
    evhttp_set_cb(server->http, "/metrics", answer_scrape, server);
    evhttp_set_cb(server->http, PROFILE_PATH, profiles_take_request, server->profiles);
    evhttp_set_gencb(server->http, answer_other, NULL);
    return true;
}

struct metrics_server *metrics_server_open(const char *address, struct catalog *catalog,
                                           GError **error)
{
    g_autofree char *bound = NULL;
    int fd = listen_on(address, &bound, error);

    if (fd < 0)
        return NULL;
    struct metrics_server *server = g_new0(struct metrics_server, 1);

    server->metrics = metrics_new(catalog);
    server->profiles = profiles_new(catalog);
    server->url = g_strdup_printf("http://%s/metrics", bound);
    server->clients = g_array_new(FALSE, FALSE, sizeof(struct http_client));
    if (start_http(server, fd))
        return server;
    fail(error, "--prometheus: cannot start the server; raise the limit on open files");
    close(fd);
    metrics_server_close(server);
    return NULL;
}

void metrics_server_close(struct metrics_server *server)
{
    if (!server)
        return;
    profiles_free(server->profiles);
    while (server->clients->len)
        close_client(server, 0);
    g_clear_pointer(&server->http, evhttp_free);
    g_clear_pointer(&server->turn_timer, event_free);
    g_clear_pointer(&server->loop, event_base_free);
    g_array_unref(server->clients);
    g_bytes_unref(server->answer);
    metrics_free(server->metrics);
    g_free(server->url);
    g_free(server);
}

const char *metrics_server_url(const struct metrics_server *server)
{
    return server->url;
}

static void accept_event(void *self, const struct event *event)
{
    struct metrics_server *server = self;
    struct sink counters = metrics_sink(server->metrics);

    sink_send(&counters, event);
    profiles_add(server->profiles, event);
}

struct sink metrics_server_sink(struct metrics_server *server)
{
    return (struct sink){accept_event, server};
}

void metrics_server_set_sampling(struct metrics_server *server, bool is_sampling)
{
    server->is_sampling = is_sampling;
}

void metrics_server_serve(struct metrics_server *server)
{
    sigset_t broken_pipe;
    sigset_t before;

    /* libevent writes without MSG_NOSIGNAL, so a client that has left would raise SIGPIPE. */
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);

    profiles_work(server->profiles, server->is_sampling, monotonic_ns() + TURN_US * NS_PER_US);
    server->accepted_this_turn = 0;
    evconnlistener_enable(server->listener);
    evtimer_add(server->turn_timer, &(struct timeval){.tv_usec = TURN_US});
    event_base_loop(server->loop, EVLOOP_NONBLOCK);
    close_finished_and_slow_clients(server);

    sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
