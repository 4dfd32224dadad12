/* SPDX-License-Identifier: Apache-2.0
 *
 * A compute plugin that compresses deflate, zlib and gzip with Intel ISA-L.
 */
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

#include "wd_plugin.h"

/* ISA-L counts input and output in 32 bits. */
#define LONGEST_INPUT ((size_t)1 << 30)
#define LAST_LEVEL 3

/* The size of ISA-L's level buffer sets the length of a deflate block. Shorter blocks fit their
 * codes better and cost more time. Its level 1 is hardly faster than its level 2, so is not used. */
static const struct {
    uint32_t level;
    uint32_t buffer_size;
} SETTINGS[LAST_LEVEL + 1] = {
    [1] = {2, ISAL_DEF_LVL2_LARGE},
    [2] = {2, ISAL_DEF_LVL2_SMALL},
    [3] = {3, ISAL_DEF_LVL3_SMALL},
};

/* One thread's state. */
typedef struct encoder {
    struct isal_zstream stream;
    _Alignas(16) uint8_t buffer[ISAL_DEF_LVL2_LARGE];
} encoder;

_Static_assert(ISAL_DEF_LVL3_SMALL <= ISAL_DEF_LVL2_LARGE, "the buffer fits every level");

static pthread_key_t encoder_key;

static encoder *this_threads_encoder(void) {
    encoder *mine = pthread_getspecific(encoder_key);
    if (!mine && (mine = calloc(1, sizeof *mine)) && pthread_setspecific(encoder_key, mine)) {
        free(mine);
        return NULL;
    }
    return mine;
}

static uint32_t checksum(const wd_job *job) {
    switch (job->format) {
    case WD_FORMAT_GZIP:
        return crc32_gzip_refl(0, job->src, job->src_len);
    case WD_FORMAT_ZLIB:
        return isal_adler32(1, job->src, job->src_len);
    default:
        return 0;
    }
}

/* Appends to the output, if there is room. */
static bool put(const wd_job *job, wd_result *result, const void *bytes, size_t len) {
    if (job->dst_len - result->produced < len)
        return false;
    memcpy(job->dst + result->produced, bytes, len);
    result->produced += len;
    return true;
}

static bool put_header(const wd_job *job, wd_result *result) {
    static const uint8_t GZIP[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}, ZLIB[] = {0x78, 0x01};
    if (job->task == WD_TASK_CHUNK || job->format == WD_FORMAT_DEFLATE)
        return true;
    return job->format == WD_FORMAT_GZIP ? put(job, result, GZIP, sizeof GZIP)
                                         : put(job, result, ZLIB, sizeof ZLIB);
}

static bool put_trailer(const wd_job *job, wd_result *result) {
    uint32_t sum = checksum(job), len = job->src_len;
    const uint8_t gzip[] = {sum, sum >> 8, sum >> 16, sum >> 24, len, len >> 8, len >> 16, len >> 24};
    const uint8_t zlib[] = {sum >> 24, sum >> 16, sum >> 8, sum};
    if (job->format == WD_FORMAT_DEFLATE)
        return true;
    return job->format == WD_FORMAT_GZIP ? put(job, result, gzip, sizeof gzip)
                                         : put(job, result, zlib, sizeof zlib);
}

/* On a byte boundary. Its last four bytes are the same at any bit position. */
static const uint8_t EMPTY_BLOCK[] = {0x00, 0x00, 0x00, 0xff, 0xff};

static bool ends_like_empty_block(const uint8_t *bytes, size_t len) {
    return len >= 4 && memcmp(bytes + len - 4, EMPTY_BLOCK + 1, 4) == 0;
}

/* A flush leaves out the empty block after a stored one, whose data may only look like it. */
static bool end_chunk(const wd_job *job, wd_result *result) {
    result->checksum = checksum(job);
    bool is_ended = ends_like_empty_block(job->dst, result->produced) &&
                    !ends_like_empty_block(job->src, job->src_len);
    return is_ended || put(job, result, EMPTY_BLOCK, sizeof EMPTY_BLOCK);
}

static uint32_t put_blocks(encoder *mine, const wd_job *job, wd_result *result) {
    bool is_chunk = job->task == WD_TASK_CHUNK;
    struct isal_zstream *stream = &mine->stream;
    isal_deflate_init(stream);
    stream->level = SETTINGS[job->level].level;
    stream->level_buf = mine->buffer;
    stream->level_buf_size = SETTINGS[job->level].buffer_size;
    stream->flush = is_chunk ? SYNC_FLUSH : NO_FLUSH;
    stream->end_of_stream = !is_chunk;
    stream->next_in = (uint8_t *)job->src;
    stream->avail_in = job->src_len;

    /* With no history, ISA-L 2.30 hashes the address of `stream` in place of the third byte, so its
     * output varies from run to run. Storing the first byte gives it a history. */
    if (job->src_len > 0) {
        const uint8_t first[] = {0x00, 0x01, 0x00, 0xfe, 0xff, job->src[0]};
        if (!put(job, result, first, sizeof first))
            return WD_OUTPUT_FULL;
        if (isal_deflate_set_dict(stream, stream->next_in++, 1) != COMP_OK)
            return WD_FAILED;
        stream->avail_in--;
    }

    size_t room = job->dst_len - result->produced;
    if (room == 0)
        return WD_OUTPUT_FULL;
    stream->next_out = job->dst + result->produced;
    stream->avail_out = room < UINT32_MAX ? room : UINT32_MAX;
    if (isal_deflate(stream) != COMP_OK)
        return WD_FAILED;
    result->produced += stream->total_out;
    result->consumed = job->src_len - stream->avail_in;
    /* As with zlib, only room to spare shows that a flush is complete. */
    bool is_done = is_chunk ? stream->avail_out > 0 : stream->internal_state.state == ZSTATE_END;
    return is_done ? WD_OK : WD_OUTPUT_FULL;
}

static uint32_t compress(const wd_job *job, wd_result *result) {
    encoder *mine = this_threads_encoder();
    if (!mine) {
        result->cause = "no memory for ISA-L's state";
        return WD_FAILED;
    }
    result->produced = 0;
    uint32_t status = put_header(job, result) ? put_blocks(mine, job, result) : WD_OUTPUT_FULL;
    if (status == WD_FAILED)
        result->cause = "ISA-L refused its settings";
    if (status != WD_OK)
        return status;
    bool fits = job->task == WD_TASK_CHUNK ? end_chunk(job, result) : put_trailer(job, result);
    return fits ? WD_OK : WD_OUTPUT_FULL;
}

static void run(void *self, const wd_job *job, wd_result *result) {
    (void)self;
    result->status = compress(job, result);
}

static uint32_t accepts(void *self, const wd_job *kind, wd_lengths *lengths) {
    (void)self;
    lengths->longest = LONGEST_INPUT;
    return (kind->task == WD_TASK_COMPRESS || kind->task == WD_TASK_CHUNK) &&
           kind->format >= WD_FORMAT_DEFLATE && kind->format <= WD_FORMAT_GZIP &&
           kind->level >= 1 && kind->level <= LAST_LEVEL;
}

static const wd_compute_ops COMPUTE = {.size = sizeof COMPUTE, .run = run};

static const wd_device DEVICE = {
    .size = sizeof DEVICE,
    .operation = WD_OP_COMPRESSION,
    .name = "igzip",
    .node = -1,
    .accepts = accepts,
    .compute = &COMPUTE,
};

static uint32_t probe(uint32_t index, const wd_device **device, const char **cause) {
    /* Probes never overlap, but each load repeats them. */
    static bool has_key;
    if (index > 0)
        return WD_END;
    if (!has_key && pthread_key_create(&encoder_key, free)) {
        *cause = "no key is left for per-thread state";
        return WD_FAILED;
    }
    has_key = true;
    *device = &DEVICE;
    return WD_OK;
}

const wd_plugin *wd_plugin_entry(const wd_host *host) {
    static const wd_plugin PLUGIN = {WD_PLUGIN_HEAD, .name = "isal", .probe = probe};
    (void)host;
    return &PLUGIN;
}
