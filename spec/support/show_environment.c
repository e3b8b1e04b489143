/* A program that needs no library, for an image that has none. */
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
    return 0;
}
