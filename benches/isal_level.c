/* Compresses each file to gzip in one call of ISA-L, and prints the seconds and the bytes written
 * for all. Usage: isal_level LEVEL FILE... */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <isa-l/igzip_lib.h>

#define MAX_FILE (1L << 30)

static const uint32_t BUFFER_SIZES[] = {ISAL_DEF_LVL0_DEFAULT, ISAL_DEF_LVL1_DEFAULT,
                                        ISAL_DEF_LVL2_DEFAULT, ISAL_DEF_LVL3_DEFAULT};
static struct isal_zstream stream;
static struct inflate_state inflater;

/* Touches the pages, so that the clock does not count their faults. */
static uint8_t *allocate(size_t len) {
    uint8_t *bytes = malloc(len + 1);
    if (!bytes)
        err(1, "malloc");
    return memset(bytes, 1, len);
}

static uint8_t *read_file(const char *path, uint32_t *len) {
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END))
        err(1, "%s", path);
    long size = ftell(file);
    if (size < 0 || size > MAX_FILE)
        errx(1, "%s is not a file of up to 1 GiB", path);
    uint8_t *bytes = allocate(*len = size);
    rewind(file);
    if (fread(bytes, 1, *len, file) != *len)
        errx(1, "cannot read %s", path);
    fclose(file);
    return bytes;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int decodes_to(uint8_t *packed, uint32_t packed_len, const uint8_t *plain, uint32_t len) {
    uint8_t *back = allocate(len);
    isal_inflate_init(&inflater);
    inflater.crc_flag = ISAL_GZIP;
    inflater.next_in = packed, inflater.avail_in = packed_len;
    inflater.next_out = back, inflater.avail_out = len;
    int is_same = isal_inflate(&inflater) == ISAL_DECOMP_OK && inflater.total_out == len &&
                  !memcmp(back, plain, len);
    free(back);
    return is_same;
}

int main(int count, char **words) {
    unsigned level = count > 2 ? atoi(words[1]) : -1;
    if (level > ISAL_DEF_MAX_LEVEL)
        errx(2, "usage: isal_level LEVEL FILE...");
    uint8_t *buffer = allocate(BUFFER_SIZES[level]);
    double seconds = 0;
    unsigned long written = 0;
    for (int index = 2; index < count; index++) {
        uint32_t len;
        uint8_t *plain = read_file(words[index], &len);
        uint32_t room = len + len / 2 + 1024;
        uint8_t *packed = allocate(room);

        double start = now();
        isal_deflate_stateless_init(&stream);
        stream.level = level, stream.gzip_flag = IGZIP_GZIP, stream.end_of_stream = 1;
        stream.level_buf = buffer, stream.level_buf_size = BUFFER_SIZES[level];
        stream.next_in = plain, stream.avail_in = len;
        stream.next_out = packed, stream.avail_out = room;
        int status = isal_deflate_stateless(&stream);
        seconds += now() - start;

        if (status != COMP_OK || !decodes_to(packed, stream.total_out, plain, len))
            errx(1, "%s does not survive the round trip", words[index]);
        written += stream.total_out;
        free(plain);
        free(packed);
    }
    free(buffer);
    printf("%.9f %lu\n", seconds, written);
    return 0;
}
