/* The ready-made schedulers, in libwd_comp. */
#ifndef SCHED_SAMPLE_h
#define SCHED_SAMPLE_h

#include <linux/types.h>
#include "wd_alg_common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* From pick_next_ctx: no context fits. */
#define INVALID_POS 0xFFFFFFFF

enum sched_policy_type {
	SCHED_POLICY_RR,
	SCHED_POLICY_NONE,
	SCHED_POLICY_SINGLE,
	SCHED_POLICY_DEV,
	SCHED_POLICY_BUTT,
};

/* Names a range of contexts, or as a session's sched_param the range that it wants. */
struct sched_params {
	int numa_id;
	__u8 type;        /* enum wd_comp_op_type */
	__u8 mode;        /* enum wd_ctx_mode */
	__u32 begin, end; /* both included */
	__u32 dev_id;
};

typedef int (*user_poll_func)(__u32 index, __u32 expected, __u32 *count);

/* NULL on failure. `poll` is usually wd_comp_poll_ctx. */
struct wd_sched *wd_sched_rr_alloc(__u8 policy, __u8 op_types, __u16 nodes, user_poll_func poll);
int wd_sched_rr_instance(const struct wd_sched *sched, struct sched_params *range);
void wd_sched_rr_release(struct wd_sched *sched);

#ifdef __cplusplus
}
#endif
#endif
