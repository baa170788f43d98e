/* usage: cycles PID TOOL COUNT. Attaches and detaches through libperch; prints the pauses in ns. */
#include <perch/perch.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    for (long cycle = 0; cycle < strtol(argv[3], NULL, 10); cycle++) {
        perch_attachment *attachment = NULL;
        perch_error *error =
            perch_attach((pid_t)strtol(argv[1], NULL, 10), argv[2], NULL, &attachment);
        if (error || (error = perch_detach(attachment))) {
            fprintf(stderr, "cycle %ld: %s\n", cycle, perch_error_message(error));
            perch_error_free(error);
            perch_attachment_free(attachment);
            return 1;
        }
        printf("%" PRIu64 "\n", perch_attachment_pause_ns(attachment));
        perch_attachment_free(attachment);
    }
    return 0;
}
