/* Copy and fill. -DQUEUE=1 picks the queue shape, and -DDEFECT=NAME a bug. */
#include <string.h>
#include <wd_plugin.h>

enum { NONE, COLD_TAIL, SIGNED_BYTE, WIDE_FILL, CLIPS, SHORT_FILL, COPY_CLAIMS_ROOM, WANTS_SPARE,
       WIDE_COPY, ANY_TASK };
#define HAS(defect) (DEFECT == defect)

static void run(void *self, const wd_job *job, wd_result *result) {
    int fills = job->task == WD_TASK_FILL;
    size_t len = fills ? job->dst_len : job->src_len;
    if (HAS(CLIPS) && len > job->dst_len) len = job->dst_len;
    if (HAS(SHORT_FILL) && fills) len &= ~(size_t)7;
    *result = (wd_result){.size = result->size, .tag = job->tag, .consumed = job->src_len};
    result->produced = HAS(COPY_CLAIMS_ROOM) ? job->dst_len : len;
    if (len + HAS(WANTS_SPARE) > job->dst_len) result->status = WD_OUTPUT_FULL;
    if (!len || result->status != WD_OK) return;
    if (HAS(COLD_TAIL) && WD_HINTS(job) & WD_HINT_COLD && len > 64) len &= ~(size_t)63;
    if (fills ? HAS(WIDE_FILL) : HAS(WIDE_COPY)) len = (len + 15) & ~(size_t)15;
    if (!fills) memcpy(job->dst, job->src, len);
    else memset(job->dst, HAS(SIGNED_BYTE) ? WD_FILL_BYTE(job) & 127 : WD_FILL_BYTE(job), len);
}

#include "lazy_queue.h"

static uint32_t accepts(void *self, const wd_job *kind, wd_lengths *lengths) {
    return kind->task == WD_TASK_COPY || kind->task == WD_TASK_FILL || HAS(ANY_TASK);
}

static uint32_t probe(uint32_t index, const wd_device **found, const char **cause) {
    static const wd_device devices[] = {
        /* An operation of a later version, whose table the host must not read further. */
        {.size = sizeof(wd_device), .operation = 77},
        {.size = sizeof(wd_device), .operation = WD_OP_COPY, .name = "copier-0", .node = -1,
         .accepts = accepts, .compute = QUEUE ? NULL : &compute, .queue = QUEUE ? &ops : NULL}};
    if (index > 1) return WD_END;
    *found = &devices[index];
    return WD_OK;
}

const wd_plugin *wd_plugin_entry(const wd_host *host) {
    static const wd_plugin plugin = {WD_PLUGIN_HEAD, .name = "copier", .probe = probe};
    return &plugin;
}
