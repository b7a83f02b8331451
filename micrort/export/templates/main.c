/* Reads the raw bytes of the inputs from standard input, and writes those of the outputs, until the input ends. */
#include <stdio.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include "${name}.h"

static const unsigned long input_bytes = $input_bytes;

$buffers

static unsigned long read_inputs(void) {
    unsigned long count = 0;$reads
    return count;
}

static int write_outputs(void) {$writes
    return fflush(stdout) || ferror(stdout);
}

int main(void) {
    micrort_error error = {.size = sizeof error};
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    unsigned long count = read_inputs();
    do {
        if (count != input_bytes) {
            fprintf(stderr, "the inputs take %lu bytes, but there are %lu\n", input_bytes, count);
            return 2;
        }
        if (${name}_run($arguments)) {
            fprintf(stderr, "%s\n", error.message);
            return 2;
        }
        if (write_outputs()) {
            perror("cannot write the outputs");
            return 2;
        }
    } while ((count = read_inputs()));
    return 0;
}
