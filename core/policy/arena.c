#include "policy/arena.h"

#include "base/memory.h"

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARENA_SIZE (256 * MIB)
#define SMALLEST_PAGE (4 * KIB)
#define GRAIN ((size_t)16)
#define SMALL_CLASSES 32
#define CLASS_COUNT 128
#define MAX_MARKS 2
/* Pages that were written stay writable, so a steady stream of decisions causes no faults. */
#define MAX_HOT_PAGES 128
#define KEPT_SPARE (2 * MIB)

/* The allocator's own state lies in the arena, and is restored with it. */
struct heap {
    size_t top;
    void *free_blocks[CLASS_COUNT];
};

struct mark {
    char *copy;
    size_t top;
    size_t written_count;
};

static struct {
    char *base;
    size_t page_size;
    size_t limit;
    size_t highest;
    char *snapshot;
    size_t snapshot_size;
    size_t written[ARENA_SIZE / SMALLEST_PAGE];
    volatile size_t written_count;
    struct mark marks[MAX_MARKS];
    size_t mark_count;
    struct sigaction earlier_handler;
} arena;

static char *map(size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        memory_exhausted();
    return memory;
}

static struct heap *heap(void)
{
    return (struct heap *)arena.base;
}

/* Rounds `size` up: to a multiple of the grain, or above those, to one of four steps in each doubling. */
static size_t size_class(size_t *size)
{
    if (*size <= SMALL_CLASSES * GRAIN) {
        *size = (*size + GRAIN - 1) / GRAIN * GRAIN;
        return *size / GRAIN - 1;
    }
    size_t class = SMALL_CLASSES, power = SMALL_CLASSES * GRAIN;
    for (; *size > 2 * power; power *= 2)
        class += 4;
    size_t step = power / 4, steps = (*size - power + step - 1) / step;
    *size = power + steps * step;
    return class + steps - 1;
}

static void *take_block(size_t size)
{
    if (size > ARENA_SIZE)
        return NULL;
    void **list = &heap()->free_blocks[size_class(&size)];
    void *block = *list;
    if (block) {
        *list = *(void **)block;
    } else if (heap()->top + size <= arena.limit) {
        block = arena.base + heap()->top;
        heap()->top += size;
        arena.highest = heap()->top > arena.highest ? heap()->top : arena.highest;
    }
    return block;
}

static void give_block(void *block, size_t size)
{
    void **list = &heap()->free_blocks[size_class(&size)];
    *(void **)block = *list;
    *list = block;
}

void *arena_allocate(void *unused, void *block, size_t old_size, size_t new_size)
{
    (void)unused;
    /* For a new block, Lua passes a type tag as the old size. */
    if (!block)
        return new_size ? take_block(new_size) : NULL;
    size_t room = old_size;
    size_class(&room);
    if (new_size <= room && new_size > room / 2)
        return block;
    void *moved = new_size ? take_block(new_size) : NULL;
    if (new_size && !moved)
        return new_size <= room ? block : NULL;
    if (moved)
        memcpy(moved, block, old_size < new_size ? old_size : new_size);
    give_block(block, old_size);
    return moved;
}

void arena_set_budget(size_t bytes)
{
    arena.limit = bytes < ARENA_SIZE - heap()->top ? heap()->top + bytes : ARENA_SIZE;
}

static void on_fault(int number, siginfo_t *fault, void *context)
{
    (void)context;
    size_t offset = ((uintptr_t)fault->si_addr - (uintptr_t)arena.base) / arena.page_size * arena.page_size;
    if (offset < arena.snapshot_size &&
        mprotect(arena.base + offset, arena.page_size, PROT_READ | PROT_WRITE) == 0)
        arena.written[arena.written_count++] = offset;
    else
        sigaction(number, &arena.earlier_handler, NULL);
}

void arena_open(void)
{
    arena.page_size = (size_t)sysconf(_SC_PAGESIZE);
    arena.base = map(ARENA_SIZE);
    heap()->top = (sizeof(struct heap) + GRAIN - 1) / GRAIN * GRAIN;
    for (size_t i = 0; i < MAX_MARKS; i++)
        arena.marks[i].copy = map(ARENA_SIZE);
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    sigaction(SIGSEGV, &action, &arena.earlier_handler);
}

static void protect(void)
{
    arena.written_count = 0;
    if (mprotect(arena.base, arena.snapshot_size, PROT_READ) < 0)
        memory_exhausted();
}

void arena_snapshot(void)
{
    /* Free blocks lie all over; reusing them would touch many pages for each decision. */
    memset(heap()->free_blocks, 0, sizeof heap()->free_blocks);
    heap()->top = (heap()->top + arena.page_size - 1) / arena.page_size * arena.page_size;
    arena.snapshot_size = heap()->top;
    arena.snapshot = map(arena.snapshot_size);
    memcpy(arena.snapshot, arena.base, arena.snapshot_size);
    protect();
}

static void restore_written_since(size_t first)
{
    for (size_t i = first; i < arena.written_count; i++)
        memcpy(arena.base + arena.written[i], arena.snapshot + arena.written[i], arena.page_size);
}

void arena_restore(void)
{
    restore_written_since(0);
    arena.mark_count = 0;
    if (arena.written_count > MAX_HOT_PAGES)
        protect();
    if (arena.highest <= arena.snapshot_size + KEPT_SPARE)
        return;
    madvise(arena.base + arena.snapshot_size, ARENA_SIZE - arena.snapshot_size, MADV_DONTNEED);
    for (size_t i = 0; i < MAX_MARKS; i++)
        madvise(arena.marks[i].copy, ARENA_SIZE, MADV_DONTNEED);
    arena.highest = arena.snapshot_size;
}

static void copy_marked(char *to, const char *from, const struct mark *mark)
{
    for (size_t i = 0; i < mark->written_count; i++)
        memcpy(to + arena.written[i], from + arena.written[i], arena.page_size);
    memcpy(to + arena.snapshot_size, from + arena.snapshot_size, mark->top - arena.snapshot_size);
}

int arena_mark(void)
{
    if (!arena.snapshot || arena.mark_count == MAX_MARKS)
        return -1;
    struct mark *mark = &arena.marks[arena.mark_count++];
    mark->top = heap()->top;
    mark->written_count = arena.written_count;
    copy_marked(mark->copy, arena.base, mark);
    return 0;
}

void arena_undo(void)
{
    const struct mark *mark = &arena.marks[--arena.mark_count];
    restore_written_since(mark->written_count);
    copy_marked(arena.base, mark->copy, mark);
}
