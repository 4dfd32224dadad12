/* What the init calls take: contexts and a scheduler. */
#ifndef WD_ALG_COMMON_H
#define WD_ALG_COMMON_H

#include <pthread.h>
#include <stdbool.h>
#include "wd.h"
#include "wd_alg.h"
#include "wd_internal.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BYTE_BITS 8
#define BYTE_BITS_SHIFT 3
#define BITS_TO_BYTES(n) (((n) + 7) >> BYTE_BITS_SHIFT)
#define BYTES_TO_BITS(n) ((n) << BYTE_BITS_SHIFT)
#define GET_NEGATIVE(n) (0 - (n))
#define MAX_STR_LEN 256
#define POLL_TIME 1000
#define CTX_TYPE_INVALID 9999

/* Key sizes in bytes, for programs that name them. wd offers no crypto. */
#define AES_KEYSIZE_128 16
#define AES_KEYSIZE_192 24
#define AES_KEYSIZE_256 32
#define DES_KEY_SIZE 8
#define DES3_2KEY_SIZE 16
#define DES3_3KEY_SIZE 24
#define SM4_KEY_SIZE 16
#define MAX_CIPHER_KEY_SIZE 64
#define MAX_HMAC_KEY_SIZE 128U

/* Where work runs: wherever is best, on hardware if there is any, or on the CPU. */
enum alg_task_type { TASK_MIX, TASK_HW, TASK_INSTR, TASK_MAX_TYPE };
enum wd_ctx_mode { CTX_MODE_SYNC, CTX_MODE_ASYNC, CTX_MODE_MAX };
enum wd_init_type { WD_TYPE_V1, WD_TYPE_V2 };
enum wd_mem_type { UADK_MEM_AUTO, UADK_MEM_USER, UADK_MEM_PROXY, UADK_MEM_MAX };

struct wd_ctx {
	handle_t ctx;  /* from wd_request_ctx */
	__u8 op_type;  /* enum wd_comp_op_type */
	__u8 ctx_mode; /* enum wd_ctx_mode */
};

struct wd_cap_config {
	__u32 ctx_msg_num; /* requests that an async context holds */
	__u32 resv;
};

struct wd_ctx_config {
	__u32 ctx_num;
	struct wd_ctx *ctxs;
	void *priv;
	struct wd_cap_config *cap; /* may be NULL */
};

struct wd_ctx_nums {
	__u32 sync_ctx_num, async_ctx_num;
};

struct wd_ctx_params {
	__u32 op_type_num;
	struct wd_ctx_nums *ctx_set_num; /* by op type */
	struct bitmask *bmp;             /* NUMA nodes */
	struct wd_cap_config *cap;
};

/* Fill one in, or take one from wd_sched_rr_alloc. Each function gets h_sched_ctx first. */
struct wd_sched {
	const char *name;
	int sched_policy;
	/* Makes a session's key from its sched_param. */
	handle_t (*sched_init)(handle_t state, void *sched_param);
	/* Returns an index into wd_ctx_config.ctxs. */
	__u32 (*pick_next_ctx)(handle_t state, void *key, const int mode);
	/* Does the work of wd_comp_poll. */
	int (*poll_policy)(handle_t state, __u32 expected, __u32 *count);
	handle_t h_sched_ctx;
};

typedef int (*wd_alg_init)(struct wd_ctx_config *config, struct wd_sched *sched);
typedef int (*wd_alg_poll_ctx)(__u32 index, __u32 expected, __u32 *count);

#ifdef __cplusplus
}
#endif
#endif
