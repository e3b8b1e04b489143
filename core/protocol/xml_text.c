#include "protocol/xml_text.h"

#include "base/memory.h"
#include "base/reader.h"

#include <expat.h>
#include <string.h>

struct search {
    XML_Parser parser;
    const char *wanted;
    struct buffer path;
    struct buffer text;
    bool is_done;
};

static void on_start(void *context, const XML_Char *name, const XML_Char **attributes)
{
    (void)attributes;
    struct search *search = context;
    const char *colon = strrchr(name, ':');
    buffer_format(&search->path, "/%s", colon ? colon + 1 : name);
}

static void on_text(void *context, const XML_Char *text, int size)
{
    struct search *search = context;
    if (!search->is_done && span_ends_with(buffer_span(&search->path), search->wanted))
        buffer_append(&search->text, text, (size_t)size);
}

static void on_end(void *context, const XML_Char *name)
{
    (void)name;
    struct search *search = context;
    search->is_done |= span_ends_with(buffer_span(&search->path), search->wanted);
    while (search->path.size > 0 && search->path.data[--search->path.size] != '/')
        continue;
}

/* It could declare entities that grow without end. */
static void on_document_type(void *context, const XML_Char *name, const XML_Char *system,
                             const XML_Char *public, int has_subset)
{
    (void)name;
    (void)system;
    (void)public;
    (void)has_subset;
    XML_StopParser(((struct search *)context)->parser, XML_FALSE);
}

void xml_text(struct span document, const char *path, struct buffer *out)
{
    struct search search = {XML_ParserCreate(NULL), path};
    if (!search.parser)
        memory_exhausted();
    XML_SetUserData(search.parser, &search);
    XML_SetElementHandler(search.parser, on_start, on_end);
    XML_SetCharacterDataHandler(search.parser, on_text);
    XML_SetStartDoctypeDeclHandler(search.parser, on_document_type);
    if (XML_Parse(search.parser, document.data, (int)document.size, XML_TRUE) == XML_STATUS_OK) {
        /* AWS wraps a long token. */
        for (struct span rest = buffer_span(&search.text); rest.size > 0;)
            buffer_add(out, reader_item(&rest, "\n"));
    }
    XML_ParserFree(search.parser);
    buffer_free(&search.path);
    buffer_free(&search.text);
}
