/* Raw deflate in one stored block, in either shape. Macros change one thing at a time. */
#include <stdlib.h>
#include <string.h>

#include "wd_plugin.h"

#ifndef NAME
#define NAME "stored"
#endif
/* Statements that run after each job, at each probe, and in the entry point. */
#ifndef AFTER_JOB
#define AFTER_JOB
#endif
#ifndef IN_PROBE
#define IN_PROBE
#endif
#ifndef IN_ENTRY
#define IN_ENTRY
#endif
/* How much longer its descriptors are than the header's, as if it had a later header. */
#ifndef GROWTH
#define GROWTH 0
#endif

#define DEPTH 8
#define AT(array, index) ((char *)(array) + (index) * (sizeof *(array) + GROWTH))

static uint32_t accepts(void *self, const wd_job *kind, wd_lengths *lengths) {
    lengths->longest = 65535;
    return kind->task == WD_TASK_COMPRESS && kind->format == WD_FORMAT_DEFLATE && kind->level == 6;
}

static void run(void *self, const wd_job *job, wd_result *result) {
    static const char zeros[GROWTH + 1];
    if (job->size != sizeof *job || memcmp(job + 1, zeros, GROWTH))
        abort();
    size_t len = job->src_len;
    *result = (wd_result){.size = result->size, .status = WD_OUTPUT_FULL, .tag = job->tag};
    if (job->dst_len >= len + 5) {
        uint8_t header[] = {1, len, len >> 8, ~len, ~len >> 8};
        memcpy(job->dst, header, 5);
        memcpy(job->dst + 5, job->src, len);
        result->status = WD_OK, result->consumed = len, result->produced = len + 5;
    }
    AFTER_JOB;
}

struct queue {
    wd_result done[DEPTH];
    size_t count;
};

static uint32_t open_queue(void *self, wd_opening *opening) {
    opening->queue = calloc(1, sizeof(struct queue));
    opening->depth = DEPTH;
    return WD_OK;
}

static uint32_t submit(void *handle, const wd_job *jobs, size_t count, const char **cause) {
    struct queue *queue = handle;
    for (size_t i = 0; i < count; i++)
        run(NULL, (wd_job *)AT(jobs, i), &queue->done[queue->count++]);
    return WD_OK;
}

static uint32_t reap(void *handle, wd_result *results, size_t room, size_t *count,
                     const char **cause) {
    struct queue *queue = handle;
    for (*count = 0; *count < room && queue->count; ++*count) {
        memset(AT(results, *count), 0xff, sizeof *results + GROWTH);
        memcpy(AT(results, *count), &queue->done[--queue->count], sizeof *results);
    }
#ifdef OVERCOUNT
    *count += *count ? room : 0;
#endif
    return WD_OK;
}

static uint32_t quiesce(void *queue) { return 1; }

static wd_compute_ops compute = {sizeof compute, run};
static wd_queue_ops queue = {sizeof queue, open_queue, submit, reap, NULL, quiesce, free};
static wd_device device = {
    .size = sizeof device + GROWTH,
    .operation = WD_OP_COMPRESSION,
    .name = NAME "-0",
    .node = -1,
    .accepts = accepts,
#ifdef QUEUE
    .queue = &queue,
#else
    .compute = &compute,
#endif
};

static uint32_t probe(uint32_t index, const wd_device **found, const char **cause) {
    *found = &device;
    IN_PROBE;
    return index ? WD_END : WD_OK;
}

static wd_plugin plugin = {WD_PLUGIN_HEAD, .name = NAME, .probe = probe};

const wd_plugin *wd_plugin_entry(const wd_host *host) {
    plugin.job_size = sizeof(wd_job) + GROWTH;
    plugin.result_size = sizeof(wd_result) + GROWTH;
    host->log(WD_LOG_DEBUG, "hello");
    IN_ENTRY;
    return &plugin;
}
