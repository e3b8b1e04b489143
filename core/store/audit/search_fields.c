#include "store/audit/search_fields.h"

#include "base/memory.h"
#include "base/reader.h"
#include "evidence/record.h"

#include <ctype.h>
#include <string.h>

/* The kind of every record that belongs to no action, beside its own. */
#define OTHER "other"
#define SEPARATORS " /_-.:@?&="
#define MOST_WORDS_OF_FACET 8

static const struct facet {
    const char *name;
    bool is_inherited;
    bool has_words;
} all[] = {{"kind"},
           {"status"},
           {"user"},
           {"code", false, true},
           {"agent", true, true},
           {"capability", true, true},
           {"team", true},
           {"environment", true},
           {"session", true},
           {"correlation_id", true},
           {"target", true, true}};

void facets_read(struct facets *facets, struct database *database, int64_t seq, struct span bytes)
{
    struct error ignored;
    *facets = (struct facets){database, seq};
    document_decode(&facets->record, bytes, &ignored);
    facets->time = field_int(&facets->record.root, "time", 0);
    facets->kind = field_text_or(&facets->record.root, "kind", "");
    facets->data = field(&facets->record.root, "data");
}

void facets_free(struct facets *facets)
{
    document_free(&facets->record);
    document_free(&facets->decision);
}

static const value_t *decision_of(struct facets *facets)
{
    struct error ignored;
    if (!facets->decision.zone && !field_is(&facets->record.root, "kind", "decision") &&
        field(facets->data, "action")) {
        AUTO_QUERY row = query_begin(facets->database,
                                     "SELECT record FROM actions JOIN evidence ON seq = number WHERE id = ?",
                                     "t", field_text(facets->data, "action"));
        if (query_next(&row))
            document_decode(&facets->decision, query_bytes(&row, 0), &ignored);
    }
    return field(&facets->decision.root, "data");
}

static const char *text_of(struct facets *facets, const struct facet *facet)
{
    if (strcmp(facet->name, "kind") == 0)
        return facets->kind;
    if (strcmp(facet->name, "status") == 0)
        return record_status(facets->kind, facets->data);
    const char *own = field_text(facets->data, facet->name);
    return own || !facet->is_inherited ? own : field_text(decision_of(facets), facet->name);
}

void facets_put_inherited(struct facets *facets, struct writer *writer)
{
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (all[i].is_inherited && !field(facets->data, all[i].name))
            put_text(writer, all[i].name, text_of(facets, &all[i]));
    }
}

/* FNV-1a. It is part of the store's format. */
static int64_t term_of(struct span word)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < word.size; i++)
        hash = (hash ^ (uint64_t)tolower((unsigned char)word.data[i])) * 0x100000001b3;
    return (int64_t)(hash >> 1);
}

static bool has_term(const struct terms *terms, int64_t hash)
{
    for (size_t i = 0; i < terms->count; i++) {
        if (terms->hashes[i] == hash)
            return true;
    }
    return false;
}

static void add_term(struct terms *terms, struct span word)
{
    int64_t hash = term_of(word);
    if (word.size > 0 && terms->count < FACETS_MOST_TERMS && !has_term(terms, hash))
        terms->hashes[terms->count++] = hash;
}

static void add_words(struct terms *terms, struct span text, const char *separators)
{
    for (size_t words = 0; text.size > 0 && words < MOST_WORDS_OF_FACET;) {
        struct span word = reader_item(&text, separators);
        words += word.size > 0;
        add_term(terms, word);
    }
}

void facets_terms(struct facets *facets, struct terms *terms)
{
    terms->count = 0;
    if (!field(facets->data, "action"))
        add_term(terms, span_of(OTHER));
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        const char *text = text_of(facets, &all[i]);
        if (text)
            add_term(terms, span_of(text));
        if (text && all[i].has_words)
            add_words(terms, span_of(text), SEPARATORS);
    }
}

void facets_terms_of_filter(const value_t *filter, struct terms *terms)
{
    terms->count = 0;
    for (size_t i = 0; i < COUNT_OF(all); i++)
        add_term(terms, field_bytes(filter, all[i].name));
    add_words(terms, field_bytes(filter, "search"), " ");
}

static bool has_words(struct facets *facets, struct span search)
{
    struct terms wanted = {0}, own;
    add_words(&wanted, search, " ");
    if (wanted.count > 0)
        facets_terms(facets, &own);
    for (size_t i = 0; i < wanted.count; i++) {
        if (!has_term(&own, wanted.hashes[i]))
            return false;
    }
    return true;
}

bool facets_match(struct facets *facets, const value_t *filter)
{
    if (facets->time < field_int(filter, "since", INT64_MIN) ||
        facets->time >= field_int(filter, "until", INT64_MAX))
        return false;
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        const char *wanted = field_text(filter, all[i].name),
                   *text = wanted ? text_of(facets, &all[i]) : NULL;
        bool is_other = i == 0 && wanted && strcmp(wanted, OTHER) == 0 && !field(facets->data, "action");
        if (wanted && !is_other && (!text || strcmp(wanted, text) != 0))
            return false;
    }
    return has_words(facets, field_bytes(filter, "search"));
}
