/* usage: use-perch PID TOOL */
#include <perch/perch.h>

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    perch_attachment *attachment = NULL;
    if (argc != 3)
        return 2;
    perch_error *error = perch_attach((pid_t)strtol(argv[1], NULL, 10), argv[2], NULL, &attachment);
    if (!error)
        error = perch_detach(attachment);
    perch_attachment_free(attachment);
    puts(perch_error_message(error));
    return error != NULL;
}
