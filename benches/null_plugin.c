/* The drivers of src/null_queue.rs and src/null_compute.rs, behind the plugin ABI. */
#include <stdlib.h>
#include <string.h>

#include "wd_plugin.h"

#define DEPTH 256

struct queue {
    size_t count;
    struct {
        uint64_t tag;
        size_t len;
    } jobs[DEPTH];
};

static uint32_t accepts(void *self, const wd_job *kind, wd_lengths *lengths) {
    return kind->task == WD_TASK_COMPRESS;
}

static void run(void *self, const wd_job *job, wd_result *result) {
    result->status = WD_OK, result->consumed = job->src_len;
}

static uint32_t open_queue(void *self, wd_opening *opening) {
    opening->queue = calloc(1, sizeof(struct queue)), opening->depth = DEPTH;
    return opening->queue ? WD_OK : WD_FAILED;
}

static uint32_t submit(void *handle, const wd_job *jobs, size_t count, const char **cause) {
    struct queue *queue = handle;
    for (size_t i = 0; i < count; i++, queue->count++) {
        queue->jobs[queue->count].tag = jobs[i].tag;
        queue->jobs[queue->count].len = jobs[i].src_len;
    }
    return WD_OK;
}

static uint32_t reap(void *handle, wd_result *results, size_t room, size_t *count,
                     const char **cause) {
    struct queue *queue = handle;
    size_t taken = *count = room < queue->count ? room : queue->count;
    for (size_t i = 0; i < taken; i++)
        results[i] = (wd_result){.tag = queue->jobs[i].tag, .consumed = queue->jobs[i].len};
    if (queue->count -= taken)
        memmove(queue->jobs, queue->jobs + taken, queue->count * sizeof *queue->jobs);
    return WD_OK;
}

static uint32_t quiesce(void *queue) { return 1; }

static uint32_t probe(uint32_t index, const wd_device **found, const char **cause) {
    static const wd_compute_ops compute = {sizeof compute, run};
    static const wd_queue_ops queue = {sizeof queue, open_queue, submit, reap, NULL, quiesce, free};
    static wd_device device = {
        .size = sizeof device, .operation = WD_OP_COMPRESSION, .name = "null", .node = -1,
        .flags = WD_DEVICE_SIMULATED, .accepts = accepts};
    if (IS_QUEUE)
        device.queue = &queue;
    else
        device.compute = &compute;
    *found = &device;
    return index ? WD_END : WD_OK;
}

const wd_plugin *wd_plugin_entry(const wd_host *host) {
    static const wd_plugin plugin = {WD_PLUGIN_HEAD, .name = "null", .probe = probe};
    return &plugin;
}
