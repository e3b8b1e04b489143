#include "egress/remote_hosts.h"

#include "base/memory.h"
#include "base/reader.h"
#include "envelope/job_network.h"

#include <string.h>

#define MOST_SITES 4096

static bool is_literal_grant(const struct sites *sites, const struct ip_address *address)
{
    return grants_have_name(sites->grants, ip_format(address).text);
}

static struct ip_address choose_inner(const struct sites *sites, const char *host)
{
    struct ip_address address;
    /* Programs answer this name themselves. */
    if (ip_parse(span_of(strcmp(host, "localhost") == 0 ? "127.0.0.1" : host), &address))
        return address;
    address = ip_from_v4(JOB_NETWORK_FIRST_NAME + (uint32_t)sites->count);
    while (is_literal_grant(sites, &address))
        address = ip_from_v4(ip_to_v4(&address) + MOST_SITES);
    return address;
}

struct site *sites_get(struct sites *sites, const char *host)
{
    for (size_t i = 0; i < sites->count; i++) {
        if (strcmp(sites->all[i]->host, host) == 0)
            return sites->all[i];
    }
    if (sites->count == MOST_SITES)
        return NULL;
    struct site *site = memory_new(sizeof *site);
    *site = (struct site){sites->egress, string_copy(host), choose_inner(sites, host),
                          grants_route(sites->grants, host)};
    site->lookup = lookup_new(sites->egress->resolver, site->route.address ? site->route.address : host);
    sites->all = memory_resize(sites->all, (sites->count + 1) * sizeof(struct site *));
    return sites->all[sites->count++] = site;
}

struct site *sites_at(const struct sites *sites, const struct ip_address *inner, int port)
{
    struct site *found = NULL;
    struct problem ignored;
    for (size_t i = 0; i < sites->count; i++) {
        struct site *site = sites->all[i];
        if (memcmp(&site->inner, inner, sizeof *inner) == 0 &&
            (!found || grants_reach(sites->grants, site->host, port, &ignored) != REACH_NONE))
            found = site;
    }
    return found;
}

void sites_free(struct sites *sites)
{
    for (size_t i = 0; i < sites->count; i++) {
        struct site *site = sites->all[i];
        lookup_free(site->lookup);
        X509_free(site->certificate);
        X509_STORE_free(site->trusted);
        free(site->host);
        free(site);
    }
    free(sites->all);
}

bool site_is_named(const struct site *site, struct span name)
{
    struct ip_address literal;
    name.size -= span_ends_with(name, ".");
    return ip_parse(name, &literal) ? strcmp(ip_format(&literal).text, site->host) == 0
                                    : span_is(name, site->host);
}

bool site_is_proxied(const struct site *site)
{
    return site->egress->proxy && !site->route.is_direct;
}

X509_STORE *site_trusted(struct site *site)
{
    if (!site->trusted)
        site->trusted = trust_store(site->egress->trust, site->route.authorities);
    return site->trusted;
}
