/* The two clocks: wall time for records, steady time for deadlines. */
#pragma once

#include <stdint.h>
#include <sys/time.h>

#define SECOND_MS ((int64_t)1000)

int64_t clock_wall_ms(void);
int64_t clock_steady_ms(void);
/* The processor time that this thread has used. */
int64_t clock_thread_us(void);
struct timeval clock_interval(int64_t milliseconds);

struct clock_text {
    char text[32];
};

/* UTC, to the second. */
struct clock_text clock_format(int64_t milliseconds);
