/* These drive a real launcher, in the place of a gateway. The test's folder serves as the state folder. */
#include "unit.h"

#include "base/clock.h"
#include "base/memory.h"
#include "envelope/run.h"
#include "monitor/launch.h"
#include "monitor/state.h"

#include <fcntl.h>
#include <sys/stat.h>

static struct launch launch;
static struct wire wire;
static struct envelope_key key;

static void start_launcher(void)
{
    AUTO_FREE char *state = realpath(".", NULL);
    CHECK(mkdir(STATE_STAGING, 0700) == 0);
    launch_start(&launch, &(struct launch_settings){.state = state, .lock = -1});
    wire_open(&wire, fd_take(&launch.gateway_socket));
    key.secret = launch.key;
}

static struct span seal(struct envelope_key *sealer, int64_t lifetime_ms, struct writer *sealed)
{
    AUTO_DOCUMENT envelope = {0};
    AUTO_WRITER body = {0};
    unit_json("{\"job\": {\"argv\": [\"sh\", \"-c\", \"exit 7\"], \"limits\": "
              "{\"time\": 30, \"cpu\": 1, \"memory\": 67108864, \"disk\": 1048576, \"processes\": 8}}}",
              &envelope);
    write_value(&body, &envelope.root);
    AUTO_WRITER attachment = {0};
    write_map(&attachment);
    put_int(&attachment, "stdout", 0);
    put_int(&attachment, "stderr", 1);
    put_int(&attachment, "timeout_ms", 30000);
    envelope_seal_with(sealer, writer_finish(&body), writer_finish(&attachment),
                       clock_steady_ms() + lifetime_ms, sealed);
    return writer_finish(sealed);
}

/* A NULL `refusal` expects the job to run. */
static void present(struct span sealed, const char *refusal)
{
    AUTO_FD_LIST outputs = {0};
    AUTO_MESSAGE report = {0};
    struct error error;
    fd_list_add(&outputs, open("/dev/null", O_WRONLY));
    fd_list_add(&outputs, open("/dev/null", O_WRONLY));
    CHECK(wire_send(&wire, "run", sealed, &outputs, &error) == 0 &&
          wire_receive(&wire, &report, 30000, &error) == 0);
    CHECK_SAME(field_bytes(report.body, "reason"), span_of(refusal));
    CHECK(field_int(report.body, "exit_code", -1) == (refusal ? -1 : 7));
}

TEST(the_launcher_runs_an_envelope_only_once)
{
    AUTO_WRITER sealed = {0};
    start_launcher();
    present(seal(&key, 30000, &sealed), NULL);
    present(writer_finish(&sealed), "the envelope has already been used");
    launch_end(&launch);
}

TEST(the_launcher_refuses_an_expired_envelope)
{
    AUTO_WRITER sealed = {0};
    start_launcher();
    present(seal(&key, -1, &sealed), "the envelope has expired");
    launch_end(&launch);
}

TEST(the_launcher_refuses_a_changed_or_foreign_envelope)
{
    AUTO_WRITER sealed = {0};
    AUTO_WRITER foreign = {0};
    start_launcher();
    struct span bytes = seal(&key, 30000, &sealed);
    char *changes[] = {(char *)memmem(bytes.data, bytes.size, "exit 7", 6) + 5,
                       (char *)memmem(bytes.data, bytes.size, "sequence", 8) + 8,
                       (char *)memmem(bytes.data, bytes.size, "body", 4) - 2,
                       (char *)memmem(bytes.data, bytes.size, "stderr", 6) + 6};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        *changes[i] ^= 2;
        present(bytes, "the envelope is not authentic");
        *changes[i] ^= 2;
    }
    present(seal(&(struct envelope_key){crypto_random_key()}, 30000, &foreign),
            "the envelope is not authentic");
    present(bytes, NULL);
    launch_end(&launch);
}
