#include "unit.h"

#include "base/memory.h"
#include "base/reader.h"
#include "crypto/base64.h"
#include "crypto/seal.h"
#include "mask/mask.h"
#include "protocol/xml_text.h"

#define SECRET "p\xC3\xA4ss w/rd+\"\\%41-0123456789"

static void feed_in_pieces(const struct mask *mask, struct span text, struct buffer *out)
{
    AUTO_BUFFER held = {0};
    while (text.size > 0)
        mask_feed(mask, &held, reader_take(&text, 1 + unit_random(9)), false, out);
    mask_feed(mask, &held, span_of(""), true, out);
}

TEST(a_secret_is_masked_in_every_form_however_the_stream_is_cut)
{
    static const char *const forms[] = {SECRET, "p%C3%A4ss%20w%2Frd%2B%22%5C%2541-0123456789",
                                        "p%c3%a4ss+w/rd%2b%22%5c%2541-0123456789",
                                        "p\\u00e4ss w\\/rd\\u002B\\\"\\\\%41-0123456789",
                                        "70c3a4737320772f72642b225c2534312d30313233343536373839"};
    struct mask *for_job = mask_new(MASK_FROM_JOB), *for_agent = mask_new(MASK_FROM_AGENT);
    mask_add(for_job, "key", span_of(SECRET));
    mask_add(for_agent, "key", span_of(SECRET));
    for (size_t round = 0; round < 50 * COUNT_OF(forms); round++) {
        const char *form = forms[round % COUNT_OF(forms)];
        AUTO_FREE char *text = string_format("p\\%%<%s>p%%", form);
        AUTO_FREE char *starred =
            string_format("p\\%%<%.*s>p%%", (int)span_of(form).size,
                          "************************************************************");
        AUTO_BUFFER job_sees = {0};
        AUTO_BUFFER agent_sees = {0};
        feed_in_pieces(for_job, span_of(text), &job_sees);
        feed_in_pieces(for_agent, span_of(text), &agent_sees);
        CHECK_SAME(buffer_span(&job_sees), span_of(starred));
        CHECK_SAME(buffer_span(&agent_sees), span_of("p\\%<[REDACTED:key]>p%"));
    }
}

TEST(a_secret_is_masked_by_line_in_spaced_hex_and_in_surrogate_pairs)
{
    static const struct {
        enum mask_kind kind;
        const char *secret, *text, *left;
    } cases[] = {
        {MASK_FROM_AGENT, "login bob\npassword Tr0ub4\n", "3 password Tr0ub4", "3 [REDACTED:key]"},
        {MASK_FROM_AGENT, "key-\xF0\x9F\x94\x91-1", "<key-\\ud83d\\udd11-1>", "<[REDACTED:key]>"},
        {MASK_FROM_JOB, "abcd", "<61 62 63 64>", "<***********>"},
    };
    for (size_t i = 0; i < 20 * COUNT_OF(cases); i++) {
        AUTO_BUFFER seen = {0};
        struct mask *mask = mask_new(cases[i % COUNT_OF(cases)].kind);
        mask_add(mask, "key", span_of(cases[i % COUNT_OF(cases)].secret));
        feed_in_pieces(mask, span_of(cases[i % COUNT_OF(cases)].text), &seen);
        CHECK_SAME(buffer_span(&seen), span_of(cases[i % COUNT_OF(cases)].left));
        mask_free(mask);
    }
}

TEST(a_secret_is_masked_within_wrapped_base64_at_any_offset)
{
    struct mask *mask = mask_new(MASK_FROM_AGENT);
    mask_add(mask, "key", span_of(SECRET));
    for (int offset = 0; offset < 60; offset++) {
        AUTO_FREE char *plain = string_format("%*s%s and more", offset, "", SECRET);
        AUTO_BUFFER encoded = {0};
        AUTO_BUFFER wrapped = {0};
        AUTO_BUFFER seen = {0};
        base64_encode(&encoded, span_of(plain));
        for (struct span rest = buffer_span(&encoded); rest.size > 0; buffer_add(&wrapped, span_of("\r\n  ")))
            buffer_add(&wrapped, reader_take(&rest, 20));
        feed_in_pieces(mask, buffer_span(&wrapped), &seen);
        CHECK(span_has(buffer_span(&seen), "[REDACTED:key]") && seen.size < wrapped.size - 15);
    }
}

TEST(what_is_held_back_from_a_job_says_nothing_about_the_secret)
{
    struct mask *mask = mask_new(MASK_FROM_JOB);
    mask_add(mask, "key", span_of("hunter2hunter2"));
    static const char *const guesses[] = {"event\nhunt", "event\nhunx"};
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        AUTO_BUFFER held = {0};
        AUTO_BUFFER seen = {0};
        mask_feed(mask, &held, span_of(guesses[i]), false, &seen);
        CHECK_SAME(buffer_span(&seen), span_of("event\n"));
    }
}

TEST(a_sealed_value_opens_only_whole_under_its_own_key_and_label)
{
    struct digest master = crypto_random_key(), other = crypto_random_key(),
                  public_key = seal_public_key(&master);
    AUTO_BUFFER sealed = {0};
    AUTO_BUFFER opened = {0};
    seal(&public_key, "a", span_of("value"), &sealed);
    CHECK(!seal_open(&other, "a", buffer_span(&sealed), &opened) &&
          !seal_open(&master, "b", buffer_span(&sealed), &opened));
    for (size_t i = 0; i < sealed.size; i++) {
        sealed.data[i] ^= 1;
        CHECK(!seal_open(&master, "a", buffer_span(&sealed), &opened));
        sealed.data[i] ^= 1;
        CHECK(!seal_open(&master, "a", span_slice(buffer_span(&sealed), 0, i), &opened));
    }
    CHECK(seal_open(&master, "a", buffer_span(&sealed), &opened));
    CHECK_SAME(buffer_span(&opened), span_of("value"));
}

TEST(xml_gives_the_first_element_on_a_path_and_no_entity_of_its_own)
{
    AUTO_BUFFER text = {0};
    xml_text(span_of("<!DOCTYPE a [<!ENTITY e 'x'>]><a><b>&e;</b></a>"), "/a/b", &text);
    xml_text(span_of("<a><b>cut</b>"), "/a/b", &text);
    xml_text(span_of("<r xmlns='u'><b>no</b><a><b>\n  x&amp;\n  y\n</b><b>no</b></a></r>"), "/a/b", &text);
    CHECK_SAME(buffer_span(&text), span_of("x&y"));
}
