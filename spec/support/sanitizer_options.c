/* Linked into each program of a sanitized build, so that the sanitizers work within the walls as they are. */
#include <signal.h>

const char *address_options(void) __asm__("__asan_default_options");

/* Workers start with no environment. Looking for leaks takes ptrace, which they lack. A spec may preload a
 * library ahead of the sanitizer's. The quarantine is small, since specs measure memory. */
const char *address_options(void)
{
    return "handle_abort=1:detect_leaks=0:use_sigaltstack=0:verify_asan_link_order=0:quarantine_size_mb=1:"
           "thread_local_quarantine_size_kb=64:malloc_context_size=8";
}

const char *thread_options(void) __asm__("__tsan_default_options");

/* The first report ends the gateway, so that it is noticed even where nobody reads the daemon's log. */
const char *thread_options(void)
{
    return "halt_on_error=1:second_deadlock_stack=1:use_sigaltstack=0";
}

/* The sanitizer asks before every long jump, and stops if a seccomp filter refuses. No program has one. */
int sigaltstack(const stack_t *stack, stack_t *earlier)
{
    (void)stack;
    if (earlier)
        *earlier = (stack_t){.ss_flags = SS_DISABLE};
    return 0;
}
