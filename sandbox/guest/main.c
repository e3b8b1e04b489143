#include "guest/guest.h"

#include "base/log.h"

#include <string.h>
#include <sys/reboot.h>
#include <termios.h>

int main(int count, char **words)
{
    struct error error = {"this program is the init of Lunette's guests"};
    if (getpid() == 1)
        (count > 1 && strcmp(words[1], "gvisor") == 0 ? guest_under_gvisor : guest_in_machine)(&error);
    log_line("%s", error.text);
    /* The panic that would follow an exit would push this off the end of the log. */
    if (getpid() == 1 && tcdrain(STDERR_FILENO) == 0)
        reboot(RB_AUTOBOOT);
    return 1;
}
