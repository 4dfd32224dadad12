/* A queue around the `run` of the file that includes it. */
#include <stdlib.h>

#define DEPTH 4

/* It works when it is reaped, on the newest job first. */
typedef struct {
    wd_job jobs[DEPTH];
    size_t held;
} queue;

static uint32_t open_queue(void *self, wd_opening *opening) {
    opening->depth = DEPTH;
    return opening->lane == 0 && (opening->queue = calloc(1, sizeof(queue))) ? WD_OK : WD_FAILED;
}

static uint32_t submit(void *self, const wd_job *jobs, size_t count, const char **cause) {
    queue *q = self;
    for (size_t i = 0; i < count; i++) q->jobs[q->held++] = jobs[i];
    return WD_OK;
}

static uint32_t reap(void *self, wd_result *results, size_t room, size_t *count, const char **cause) {
    queue *q = self;
    for (*count = 0; *count < room && q->held;) run(NULL, &q->jobs[--q->held], &results[(*count)++]);
    return WD_OK;
}

static uint32_t quiesce(void *self) {
    return WD_YES;
}

static const wd_compute_ops compute = {sizeof compute, run};
static const wd_queue_ops ops = {sizeof ops, open_queue, submit, reap, NULL, quiesce, free};
