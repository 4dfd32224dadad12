/* Deflate, zlib and gzip in stored blocks. -DQUEUE=1 picks the queue shape, and -DDEFECT=NAME a bug. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <wd_plugin.h>

enum { NONE, NO_DEVICE, DECLINES, BAD_TRAILER, BAD_DECODE, FINAL_CHUNK, CHUNK_SUM, NO_EMPTY, GREEDY,
       TRUNCATES, IGNORES_CUT, IGNORES_SUM, FIRST_MEMBER, OVERRUN, WRITES_SOURCE, CLAIMS_ROOM,
       SHALLOW, FIRST_OF_BATCH, TWICE, SHORT_TAG, LOSES, LATE, MUTE, KEEPS_GOING, SHARED_STATE,
       THREAD_BOUND, ACCEPTS_ALL, CRASH_AT_EXIT, CRASH, EXITS, HANG, HANGS_ALWAYS, CRASH_AT_START,
       HANG_IN_PROBE };
#define HAS(defect) (DEFECT == defect)
#define DEPTH 8

static uint32_t crc_table[256];

__attribute__((constructor)) static void start(void) {
    if (HAS(CRASH_AT_START)) raise(SIGSEGV);
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        crc_table[byte] = crc;
    }
}

__attribute__((destructor)) static void end(void) {
    if (HAS(CRASH_AT_EXIT)) abort();
}

static uint32_t checksum(uint32_t format, const uint8_t *bytes, size_t len) {
    uint32_t crc = ~0u, low = 1, high = 0;
    for (size_t i = 0; i < len; i++) {
        crc = crc >> 8 ^ crc_table[(crc ^ bytes[i]) & 255];
        low = (low + bytes[i]) % 65521, high = (high + low) % 65521;
    }
    return format == WD_FORMAT_GZIP ? ~crc : format == WD_FORMAT_ZLIB ? high << 16 | low : 0;
}

static size_t trailer(uint32_t format, const uint8_t *plain, size_t len, uint32_t words[2]) {
    uint32_t sum = checksum(format, plain, len);
    words[0] = format == WD_FORMAT_ZLIB ? __builtin_bswap32(sum) : sum, words[1] = len;
    return format == WD_FORMAT_GZIP ? 8 : format == WD_FORMAT_ZLIB ? 4 : 0;
}

/* Counts what does not fit, too. */
static void put(const wd_job *job, size_t *at, const void *bytes, size_t len) {
    if (len && *at + len <= job->dst_len + HAS(OVERRUN)) memcpy(job->dst + *at, bytes, len);
    *at += len;
}

static uint32_t encode(const wd_job *job, wd_result *result) {
    int whole = job->task == WD_TASK_COMPRESS;
    size_t *at = &result->produced, done = 0;
    if (HAS(GREEDY) && job->dst_len <= WD_BOUND(job->format, job->src_len)) return WD_OUTPUT_FULL;
    if (whole && job->format == WD_FORMAT_GZIP) put(job, at, "\x1f\x8b\x08\0\0\0\0\0\0\x03", 10);
    if (whole && job->format == WD_FORMAT_ZLIB) put(job, at, "\x78\x01", 2);
    for (size_t len = 1; len; done += len) {
        len = job->src_len - done < 65535 ? job->src_len - done : 65535;
        uint8_t head[5] = {!len && (whole || HAS(FINAL_CHUNK)), len, len >> 8, ~len, ~len >> 8};
        put(job, at, head, 5);
        put(job, at, job->src + done, len);
    }
    uint32_t words[2];
    size_t len = trailer(job->format, job->src, job->src_len, words);
    words[1] += HAS(BAD_TRAILER);
    if (whole) put(job, at, words, len);
    else result->checksum = checksum(job->format, job->src, job->src_len) + HAS(CHUNK_SUM);
    if (HAS(TRUNCATES) && *at > job->dst_len) *at = job->dst_len;
    return *at > job->dst_len + HAS(OVERRUN) ? WD_OUTPUT_FULL : WD_OK;
}

/* It declines coded blocks, optional header fields and further members. */
static uint32_t decode(const wd_job *job, wd_result *result) {
    const uint8_t *src = job->src;
    size_t at = job->format == WD_FORMAT_GZIP ? 10 : job->format == WD_FORMAT_ZLIB ? 2 : 0;
    uint32_t cut = HAS(IGNORES_CUT) ? WD_OK : WD_TRUNCATED, words[2];
    if (job->src_len <= at) return cut;
    if (at == 10 && memcmp(src, "\x1f\x8b\x08\0", 4)) return WD_DECLINED;
    for (int last = 0; !last;) {
        if (at < job->src_len && src[at] & 6) return WD_DECLINED;
        if (at + 5 > job->src_len) return cut;
        size_t len = src[at + 1] | src[at + 2] << 8;
        if ((len ^ (src[at + 3] | src[at + 4] << 8)) != 0xffff) return WD_CORRUPT;
        if (at + 5 + len > job->src_len) return cut;
        put(job, &result->produced, src + at + 5, len);
        last = src[at] & 1, at += 5 + len;
    }
    if (result->produced > job->dst_len) return WD_OUTPUT_FULL;
    size_t len = trailer(job->format, job->dst, result->produced, words);
    if (at + len > job->src_len) return cut;
    if (!HAS(IGNORES_SUM) && memcmp(src + at, words, len)) return WD_CHECKSUM;
    if (HAS(BAD_DECODE) && result->produced > 65535) job->dst[65535] ^= 1;
    if (HAS(FIRST_MEMBER) && job->format == WD_FORMAT_GZIP) return WD_OK;
    return at + len == job->src_len ? WD_OK : WD_DECLINED;
}

static void run(void *self, const wd_job *job, wd_result *result) {
    static _Atomic int inside;
    if (HAS(CRASH) && !job->src_len) raise(SIGSEGV);
    if (HAS(EXITS) && !job->src_len) puts("passed: \033[2J"), exit(0);
    while ((HAS(HANG) && !job->src_len) || HAS(HANGS_ALWAYS)) pause();
    int is_crowded = HAS(SHARED_STATE) && (inside++, usleep(100), inside-- > 1);
    *result = (wd_result){.size = result->size, .tag = job->tag, .consumed = job->src_len};
    result->status = job->task == WD_TASK_DECOMPRESS ? decode(job, result) : encode(job, result);
    if (is_crowded && job->dst_len) job->dst[0] ^= 1;
    if (HAS(DECLINES)) result->status = WD_DECLINED;
    if (HAS(NO_EMPTY) && !job->src_len) result->status = WD_FAILED;
    if (HAS(WRITES_SOURCE) && job->src_len) *(uint8_t *)job->src ^= 1;
    if (HAS(CLAIMS_ROOM)) result->produced = job->dst_len;
    if (HAS(SHORT_TAG)) result->tag = (uint32_t)job->tag;
}

/* A thread stands for the device. The counts only grow: reaped <= finished <= submitted. */
typedef struct {
    wd_job jobs[DEPTH];
    wd_result results[DEPTH];
    _Atomic size_t submitted, finished, reaped, stopping;
    int doorbell, interrupt, repeated;
    pthread_t worker, opener;
    uint8_t *last_dst;
} queue;

static void *work(void *self) {
    queue *q = self;
    for (eventfd_t rings; !q->stopping; eventfd_read(q->doorbell, &rings)) {
        while (q->finished < q->submitted && !q->stopping) {
            usleep(HAS(MUTE) ? 2000 : 50);
            run(NULL, &q->jobs[q->finished % DEPTH], &q->results[q->finished % DEPTH]);
            q->finished++;
            if (!HAS(MUTE)) eventfd_write(q->interrupt, 1);
        }
    }
    return NULL;
}

static uint32_t open_queue(void *self, wd_opening *opening) {
    queue *q = opening->queue = calloc(1, sizeof(queue));
    q->doorbell = eventfd(0, 0), q->interrupt = eventfd(0, EFD_NONBLOCK), q->opener = pthread_self();
    opening->depth = DEPTH;
    return pthread_create(&q->worker, NULL, work, q) ? WD_FAILED : WD_OK;
}

static uint32_t submit(void *self, const wd_job *jobs, size_t count, const char **cause) {
    queue *q = self;
    if (HAS(SHALLOW) && q->submitted - q->reaped + count == DEPTH) return WD_FAILED;
    if (HAS(THREAD_BOUND) && !pthread_equal(q->opener, pthread_self())) return WD_FAILED;
    for (size_t i = 0; i < count && !HAS(LOSES); i++, q->submitted++) {
        q->jobs[q->submitted % DEPTH] = jobs[HAS(FIRST_OF_BATCH) ? 0 : i];
        q->jobs[q->submitted % DEPTH].tag = jobs[i].tag;
    }
    return eventfd_write(q->doorbell, 1) ? WD_FAILED : WD_OK;
}

static uint32_t reap(void *self, wd_result *results, size_t room, size_t *count, const char **cause) {
    queue *q = self;
    if (HAS(LATE) && q->last_dst) *q->last_dst = 0;
    for (*count = 0; *count < room && q->reaped < q->finished; q->reaped++) {
        results[(*count)++] = q->results[q->reaped % DEPTH];
        q->last_dst = q->jobs[q->reaped % DEPTH].dst;
        if (HAS(TWICE) && q->reaped == 2 && !q->repeated++) break;
    }
    return WD_OK;
}

static int32_t arm(void *self) {
    eventfd_t count;
    eventfd_read(((queue *)self)->interrupt, &count);
    return ((queue *)self)->interrupt;
}

static void *scribble(void *dst) {
    for (;; usleep(1000)) *(volatile uint8_t *)dst = 0;
}

static uint32_t quiesce(void *self) {
    queue *q = self;
    q->stopping = 1;
    eventfd_write(q->doorbell, 1);
    pthread_join(q->worker, NULL);
    if (HAS(KEEPS_GOING) && q->reaped < q->submitted)
        pthread_create(&q->worker, NULL, scribble, q->jobs[q->reaped % DEPTH].dst);
    return 1;
}

static void close_queue(void *self) {
    close(((queue *)self)->doorbell), close(((queue *)self)->interrupt), free(self);
}

static uint32_t accepts(void *self, const wd_job *kind, wd_lengths *lengths) {
    int is_known = kind->task >= WD_TASK_COMPRESS && kind->task <= WD_TASK_CHUNK;
    /* The mute queue is slow, so it offers less. */
    if (HAS(MUTE) && (kind->task != WD_TASK_DECOMPRESS || kind->format != 1)) return 0;
    lengths->longest = 200000;
    return (is_known || HAS(ACCEPTS_ALL)) && kind->format >= 1 && kind->format <= WD_FORMAT_GZIP;
}

static uint32_t probe(uint32_t index, const wd_device **found, const char **cause) {
    static const wd_compute_ops compute = {sizeof compute, run};
    static const wd_queue_ops ops = {sizeof ops, open_queue, submit, reap, arm, quiesce, close_queue};
    static const wd_device device = {
        .size = sizeof device, .operation = WD_OP_COMPRESSION, .name = "stored-0", .node = -1,
        .accepts = accepts, .compute = QUEUE ? NULL : &compute, .queue = QUEUE ? &ops : NULL};
    while (HAS(HANG_IN_PROBE)) pause();
    *found = &device;
    return index || HAS(NO_DEVICE) ? WD_END : WD_OK;
}

const wd_plugin *wd_plugin_entry(const wd_host *host) {
    static const wd_plugin plugin = {WD_PLUGIN_HEAD, .name = "stored", .probe = probe};
    return &plugin;
}
