/* Drives a hisi_zip queue that the host has mapped: raw deflate, one job at a time. */
#include <errno.h>
#include <stdlib.h>

#include "wd_plugin.h"

#define DOORBELL 0x1000

struct queue {
    const wd_uacce *uacce;
    uint64_t id, tag, sent, taken;
    uint16_t depth;
};

static uint32_t accepts(void *self, const wd_job *kind, wd_lengths *lengths) {
    lengths->shortest = 1, lengths->longest = 1 << 20;
    return kind->task == WD_TASK_COMPRESS && kind->format == WD_FORMAT_DEFLATE;
}

static uint32_t open_queue(void *self, wd_opening *opening) {
    const wd_uacce *uacce = opening->uacce;
    uint16_t context[2] = {0, opening->lane}, info[8] = {0};
    opening->cause = "the kernel refused";
    if (uacce->ioctl(uacce, 0xc004480a, context, sizeof context) ||
        uacce->ioctl(uacce, 0xc010480b, info, sizeof info) || uacce->start(uacce) ||
        uacce->write_register(uacce, uacce->mmio_len, 0) != EINVAL)
        return WD_FAILED;
    struct queue *queue = opening->queue = malloc(sizeof *queue);
    *queue = (struct queue){.uacce = uacce, .id = context[0], .depth = info[2]};
    opening->depth = 1;
    return WD_OK;
}

static volatile uint64_t *slot(struct queue *queue, uint64_t number) {
    return (volatile uint64_t *)queue->uacce->dus + number % queue->depth * 16;
}

static uint32_t submit(void *handle, const wd_job *job, size_t count, const char **cause) {
    struct queue *queue = handle;
    uint64_t words[16] = {
        [2] = job->src_len, [3] = 0x3a000000ull << 32, [4] = 0x4001ull << 32, [7] = job->dst_len,
        [9] = (uintptr_t)job->src, [10] = (uintptr_t)job->dst, [13] = 1};
    for (int i = 0; i < 16; i++)
        slot(queue, queue->sent)[i] = words[i];
    queue->tag = job->tag;
    uint64_t bell = queue->id | ++queue->sent % queue->depth << 32;
    return queue->uacce->write_register(queue->uacce, DOORBELL, bell) ? WD_FAILED : WD_OK;
}

static uint32_t reap(void *handle, wd_result *result, size_t room, size_t *count,
                     const char **cause) {
    struct queue *queue = handle;
    *cause = "it is gone";
    if (queue->uacce->refresh(queue->uacce))
        return WD_FAILED;
    volatile uint64_t *completions = slot(queue, 0) + queue->depth * 16;
    uint64_t entry = completions[queue->taken % queue->depth * 2 + 1];
    *count = (entry >> 48 & 1) != (queue->taken / queue->depth & 1);
    if (!*count)
        return WD_OK;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    uint64_t lengths = slot(queue, queue->taken)[0];
    *result = (wd_result){.tag = queue->tag, .consumed = (uint32_t)lengths, .produced = lengths >> 32};
    uint64_t bell = queue->id | 1 << 12 | ++queue->taken % queue->depth << 32;
    return queue->uacce->write_register(queue->uacce, DOORBELL, bell) ? WD_FAILED : WD_OK;
}

static uint32_t quiesce(void *handle) {
    struct queue *queue = handle;
    queue->uacce->stop(queue->uacce);
    return queue->sent == queue->taken;
}

static const wd_queue_ops ops = {sizeof ops, open_queue, submit, reap, NULL, quiesce, free};
static const wd_device device = {
    .size = sizeof device, .operation = WD_OP_COMPRESSION, .name = "any", .node = -1,
    .uacce = CLAIM, .accepts = accepts, .queue = &ops};

static uint32_t probe(uint32_t index, const wd_device **found, const char **cause) {
    *found = &device;
    return index ? WD_END : WD_OK;
}

const wd_plugin *wd_plugin_entry(const wd_host *host) {
    static const wd_plugin plugin = {WD_PLUGIN_HEAD, .name = "claimant", .probe = probe};
    return &plugin;
}
