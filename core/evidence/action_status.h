/* The status of an action, as replies and records name it. */
#pragma once

enum action_status {
    /* Nothing has been settled yet. It has no name. */
    STATUS_NONE,
    STATUS_OK,
    STATUS_FAILED,
    STATUS_DENIED,
    STATUS_UNKNOWN,
    STATUS_PENDING,
    STATUS_RUNNING,
};

/* NULL for STATUS_NONE. */
const char *action_status_name(enum action_status status);
/* STATUS_NONE for NULL, and for any text that names no status. */
enum action_status action_status_parse(const char *name);
