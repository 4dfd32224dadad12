/* Checksums, and copies with one. -DQUEUE=1 picks the queue shape, and -DDEFECT=NAME a bug. */
#include <string.h>
#include <wd_plugin.h>

enum { NONE, SKIPS_TAIL, LOW_HALF, SUMS_ROOM, SUM_CLAIMS_OUTPUT, ANY_SUM };
#define HAS(defect) (DEFECT == defect)

/* In the order of the tasks. The polynomials are reflected. */
static const struct {
    uint64_t polynomial, ones;
} CRCS[] = {{0xedb88320, UINT32_MAX}, {0x82f63b78, UINT32_MAX}, {0x9a6c9329ac4bc9b5, UINT64_MAX}};

static uint64_t crc(uint32_t which, const uint8_t *bytes, size_t len) {
    uint64_t state = CRCS[which].ones;
    for (size_t at = 0; at < len; at++) {
        state ^= bytes[at];
        for (int bit = 0; bit < 8; bit++) state = state >> 1 ^ (-(state & 1) & CRCS[which].polynomial);
    }
    return state ^ CRCS[which].ones;
}

static void run(void *self, const wd_job *job, wd_result *result) {
    size_t len = job->src_len;
    *result = (wd_result){.size = result->size, .tag = job->tag, .consumed = len};
    if (job->task >= WD_TASK_CRC32) {
        if (HAS(SKIPS_TAIL) && len % 64 == 63) len--;
        WD_SET_CHECKSUM(result, crc(job->task - WD_TASK_CRC32, job->src, len));
        if (HAS(LOW_HALF)) result->reserved = 0;
        if (HAS(SUM_CLAIMS_OUTPUT)) result->produced = job->dst_len;
    } else if (len > job->dst_len) {
        result->status = WD_OUTPUT_FULL;
    } else {
        if (len) memcpy(job->dst, job->src, len);
        result->produced = len;
        if (HAS(SUMS_ROOM)) len = job->dst_len & ~(size_t)1;
        WD_SET_CHECKSUM(result, crc(job->task - WD_TASK_COPY_CRC32, job->dst, len));
    }
}

#include "lazy_queue.h"

/* `self` points to the first of the device's three tasks. */
static uint32_t accepts(void *self, const wd_job *kind, wd_lengths *lengths) {
    uint32_t first = *(uint32_t *)self;
    return kind->task - first < 3 || (HAS(ANY_SUM) && first == WD_TASK_CRC32);
}

#define DEVICE(op, first_task)                                                                   \
    {.size = sizeof(wd_device), .operation = op, .name = "summer-0", .self = first_task, .node = -1, \
     .accepts = accepts, .compute = QUEUE ? NULL : &compute, .queue = QUEUE ? &ops : NULL}

static uint32_t probe(uint32_t index, const wd_device **found, const char **cause) {
    static uint32_t sums = WD_TASK_CRC32, copies = WD_TASK_COPY_CRC32;
    static const wd_device devices[] = {DEVICE(WD_OP_SUM, &sums), DEVICE(WD_OP_COPY, &copies)};
    if (index > 1) return WD_END;
    *found = &devices[index];
    return WD_OK;
}

const wd_plugin *wd_plugin_entry(const wd_host *host) {
    static const wd_plugin plugin = {WD_PLUGIN_HEAD, .name = "summer", .probe = probe};
    return &plugin;
}
