#include "output/metrics/profiles.h"

#include "base/clock.h"
#include "output/pprof/live.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <poll.h>
#include <string.h>

#define SCRAPES_MAX 8
#define DEFAULT_SECONDS 30
#define SECONDS_MAX 600

struct profile_scrape {
    struct evhttp_request *request;
    struct live_profile *profile;
    uint64_t due_ns;
};

struct profiles {
    const struct catalog *catalog;
    struct profile_scrape scrapes[SCRAPES_MAX]; /* oldest first */
    unsigned count;
    bool has_waits;
    bool is_paused;
};

struct profiles *profiles_new(const struct catalog *catalog)
{
    return g_memdup2(&(struct profiles){.catalog = catalog}, sizeof(struct profiles));
}

static void reply(struct evhttp_request *request, int status, const char *type, const void *body,
                  size_t size)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

    if (evhttp_request_get_command(request) == EVHTTP_REQ_GET)
        evbuffer_add(evhttp_request_get_output_buffer(request), body, size);
    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "Connection", "close");
    evhttp_send_reply(request, status, NULL, NULL);
}

/* With that header, pprof shows the reason. */
static void refuse(struct evhttp_request *request, int status, const char *reason)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), "X-Go-Pprof", "1");
    reply(request, status, "text/plain; charset=utf-8", reason, strlen(reason));
}

/* Once it has had its reply. */
static void remove_scrape(struct profiles *profiles, unsigned index)
{
    live_profile_free(profiles->scrapes[index].profile);
    memmove(&profiles->scrapes[index], &profiles->scrapes[index + 1],
            (--profiles->count - index) * sizeof(*profiles->scrapes));
}

void profiles_free(struct profiles *profiles)
{
    while (profiles->count) {
        refuse(profiles->scrapes[0].request, HTTP_SERVUNAVAIL, "tracing has ended\n");
        remove_scrape(profiles, 0);
    }
    g_free(profiles);
}

/* 0 if it is not a number in range. */
static uint64_t seconds_of(const struct evhttp_request *request)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct evkeyvalq values;
    guint64 seconds = 0;

    if (evhttp_parse_query_str(query ?: "", &values) != 0)
        return 0;
    g_ascii_string_to_unsigned(evhttp_find_header(&values, "seconds")
                                   ?: G_STRINGIFY(DEFAULT_SECONDS),
                               10, 1, SECONDS_MAX, &seconds, NULL);
    evhttp_clear_headers(&values);
    return seconds;
}

void profiles_take_request(struct evhttp_request *request, void *self)
{
    struct profiles *profiles = self;
    uint64_t seconds = seconds_of(request);

    if (!seconds)
        refuse(request, HTTP_BADREQUEST,
               "give ?seconds=N, a whole number from 1 to " G_STRINGIFY(SECONDS_MAX) "\n");
    else if (profiles->count == SCRAPES_MAX)
        refuse(request, HTTP_SERVUNAVAIL,
               G_STRINGIFY(SCRAPES_MAX) " profiles are being taken already; try again later\n");
    else
        profiles->scrapes[profiles->count++] = (struct profile_scrape){
            request, live_profile_new(profiles->catalog, profiles->is_paused),
            monotonic_ns() + seconds * NS_PER_S};
}

void profiles_add(struct profiles *profiles, const struct event *event)
{
    profiles->has_waits |= event->type == EVENT_PERIOD;
    if (event->type == EVENT_PAUSE || event->type == EVENT_RESUME)
        profiles->is_paused = event->type == EVENT_PAUSE;
    for (unsigned i = 0; i < profiles->count; i++)
        live_profile_add(profiles->scrapes[i].profile, event);
}

/* libevent does not watch a connection whose request waits for its reply. */
static bool client_has_left(struct evhttp_request *request)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request);

    return !connection ||
           poll(&(struct pollfd){bufferevent_getfd(evhttp_connection_get_bufferevent(connection)),
                                 POLLRDHUP, 0},
                1, 0) > 0;
}

/* Returns whether it has had its reply. */
static bool work_on(const struct profiles *profiles, const struct profile_scrape *scrape,
                    bool is_sampling, uint64_t until_ns)
{
    if (client_has_left(scrape->request)) {
        refuse(scrape->request, HTTP_BADREQUEST, "keep the connection open for the profile\n");
        return true;
    }
    if (monotonic_ns() < scrape->due_ns)
        return false;
    if (!is_sampling && live_profile_is_empty(scrape->profile)) {
        refuse(scrape->request, HTTP_SERVUNAVAIL,
               "this run takes no samples; start kprof-bpf with --cpu or --wall\n");
        return true;
    }
    g_autoptr(GBytes) body = live_profile_write(scrape->profile, profiles->has_waits, until_ns);

    if (body)
        reply(scrape->request, HTTP_OK, "application/octet-stream", g_bytes_get_data(body, NULL),
              g_bytes_get_size(body));
    return body;
}

void profiles_work(struct profiles *profiles, bool is_sampling, uint64_t until_ns)
{
    for (unsigned i = 0; i < profiles->count;) {
        if (work_on(profiles, &profiles->scrapes[i], is_sampling, until_ns))
            remove_scrape(profiles, i);
        else
            i++;
    }
}
