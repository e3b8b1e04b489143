#include "egress/name_server.h"

#include "base/memory.h"
#include "base/normal.h"
#include "base/reader.h"

#include <event2/dns.h>
#include <event2/dns_struct.h>
#include <string.h>

#define ANSWER_TTL_SECONDS 60

struct name_server {
    struct job *job;
    struct evdns_server_port *port;
};

/* Spells a name as the policy would. Returns NULL for what could not be a host's name. */
static char *normal_host(const char *name)
{
    struct normal normal;
    AUTO_FREE char *url = string_format("http://%s", name);
    if (strpbrk(name, "/?#:[") || normal_url(span_of(url), &normal))
        return NULL;
    struct span rest = span_of(normal.text);
    reader_skip(&rest, "http://");
    return span_copy(reader_until(&rest, "/"));
}

static int answer(struct job *job, struct evdns_server_request *request,
                  const struct evdns_server_question *question)
{
    AUTO_FREE char *host = normal_host(question->name);
    struct net_error failure;
    struct remote_host *remote = NULL;
    if (!host || !grants_have_name(&job->grants, host))
        net_error_format(&failure, true, "host_not_granted", "This job may not reach %s.",
                         host ? host : "that name");
    else if (!(remote = remote_hosts_get(&job->remotes, host)))
        net_error_format(&failure, true, "connection_limit", "This job has asked for too many names.");
    /* Clients ask for both kinds of address at once, and look up their own address by name. */
    if (!remote && question->type != EVDNS_TYPE_AAAA && question->type != EVDNS_TYPE_PTR)
        access_log_note(&job->access_log, &(struct access){host ? host : question->name}, &failure);
    if (remote && question->type == EVDNS_TYPE_A && ip_is_v4(&remote->inner))
        evdns_server_request_add_a_reply(request, question->name, 1,
                                         &(uint32_t){htonl(ip_to_v4(&remote->inner))}, ANSWER_TTL_SECONDS);
    return remote ? DNS_ERR_NONE : DNS_ERR_NOTEXIST;
}

static void on_request(struct evdns_server_request *request, void *context)
{
    struct name_server *server = context;
    int code =
        request->nquestions == 1 ? answer(server->job, request, request->questions[0]) : DNS_ERR_FORMAT;
    /* Some resolvers take a server that offers no recursion for a broken one. */
    evdns_server_request_set_flags(request, EVDNS_FLAGS_AA | EVDNS_FLAGS_RD);
    if (evdns_server_request_respond(request, code) < 0)
        evdns_server_request_drop(request);
}

struct name_server *name_server_new(struct job *job, int socket)
{
    struct name_server *server = memory_new(sizeof *server);
    server->job = job;
    server->port = evdns_add_server_port_with_base(job->egress->loop, dup(socket), 0, on_request, server);
    return server;
}

void name_server_free(struct name_server *server)
{
    if (server && server->port)
        evdns_close_server_port(server->port);
    free(server);
}
