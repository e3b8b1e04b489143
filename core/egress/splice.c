#include "egress/splice.h"

#include "base/memory.h"

#include <fcntl.h>

/* A user's pipes share an allowance of memory, so only a few are made large. Those are kept for reuse. */
#define LARGE_PIPES 8
#define LARGE_PIPE_SIZE (512 * KIB)

struct relay_pipe {
    int ends[2];
    bool is_large;
};

static struct relay_pipe *spare[LARGE_PIPES];
static size_t spare_count;
static size_t large_count;

static struct relay_pipe *borrow_pipe(void)
{
    if (spare_count > 0)
        return spare[--spare_count];
    struct relay_pipe *made = memory_new(sizeof *made);
    if (pipe2(made->ends, O_NONBLOCK | O_CLOEXEC) < 0) {
        free(made);
        return NULL;
    }
    made->is_large = large_count < LARGE_PIPES;
    large_count += made->is_large;
    if (made->is_large)
        fcntl(made->ends[0], F_SETPIPE_SZ, (int)LARGE_PIPE_SIZE);
    return made;
}

void splice_close(struct splice *splice)
{
    struct relay_pipe *pipe = splice->pipe;
    if (pipe && pipe->is_large && splice->held == 0) {
        spare[spare_count++] = pipe;
    } else if (pipe) {
        large_count -= pipe->is_large;
        close(pipe->ends[0]);
        close(pipe->ends[1]);
        free(pipe);
    }
    *splice = (struct splice){0};
}

static size_t take_in(struct splice *relay, struct stream *from, size_t most)
{
    relay->pipe = borrow_pipe();
    ssize_t count = relay->pipe ? splice(from->fd, NULL, relay->pipe->ends[1], NULL,
                                         most < LARGE_PIPE_SIZE ? most : LARGE_PIPE_SIZE, SPLICE_F_NONBLOCK)
                                : -1;
    from->read_blocked = count < 0 && errno == EAGAIN;
    from->broken = count < 0 && errno != EAGAIN;
    from->ended = count == 0 || from->broken;
    return count > 0 ? (size_t)count : 0;
}

static bool give_out(struct splice *relay, struct stream *to)
{
    ssize_t count = splice(relay->pipe->ends[0], NULL, to->fd, NULL, relay->held, SPLICE_F_NONBLOCK);
    to->write_blocked = count < 0 && errno == EAGAIN;
    to->closed_for_writing = count < 0 && errno != EAGAIN;
    relay->held -= count > 0 ? (size_t)count : 0;
    return !to->write_blocked;
}

bool splice_step(struct splice *splice, struct stream *from, struct stream *to, size_t most, size_t *count)
{
    bool moved = false;
    if (splice->held == 0 && !from->ended && !from->read_blocked && !to->closed_for_writing) {
        splice->held = take_in(splice, from, most);
        *count += splice->held;
        moved = !from->read_blocked;
    }
    if (splice->held > 0 && !to->write_blocked && !to->closed_for_writing)
        moved |= give_out(splice, to);
    if (splice->held == 0 || to->closed_for_writing)
        splice_close(splice);
    return moved;
}
