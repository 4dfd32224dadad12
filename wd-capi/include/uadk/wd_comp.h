/* libwd_comp: compression. A call returns 0 or a negated WD_ code. */
#ifndef __WD_COMP_H
#define __WD_COMP_H

#include "wd_alg_common.h"

#ifdef __cplusplus
extern "C" {
#endif

enum wd_comp_alg_type {
	WD_DEFLATE,
	WD_ZLIB,
	WD_GZIP,
	/* wd refuses these three. */
	WD_LZ77_ZSTD,
	WD_LZ4,
	WD_LZ77_ONLY,
	WD_COMP_ALG_MAX,
};

enum wd_comp_op_type { WD_DIR_COMPRESS, WD_DIR_DECOMPRESS, WD_DIR_MAX };

enum wd_comp_level {
	WD_COMP_L1 = 1, WD_COMP_L2, WD_COMP_L3, WD_COMP_L4, WD_COMP_L5,
	WD_COMP_L6, WD_COMP_L7, WD_COMP_L8, WD_COMP_L9, WD_COMP_L10,
	WD_COMP_L11, WD_COMP_L12, WD_COMP_L13, WD_COMP_L14, WD_COMP_L15,
};

enum wd_comp_winsz_type {
	WD_COMP_WS_4K, WD_COMP_WS_8K, WD_COMP_WS_16K, WD_COMP_WS_24K, WD_COMP_WS_32K,
};

struct wd_comp_sess_setup {
	enum wd_comp_alg_type alg_type;
	enum wd_comp_level comp_lv;
	enum wd_comp_winsz_type win_sz;
	enum wd_comp_op_type op_type;
	void *sched_param; /* goes to sched_init */
	struct wd_mm_ops mm_ops;
	enum wd_mem_type mm_type;
};

struct wd_comp_req;
typedef void *wd_alg_comp_cb_t(struct wd_comp_req *req, void *cb_param);

struct wd_comp_req {
	union {
		void *src;
		struct wd_datalist *list_src;
	};
	__u32 src_len; /* before: bytes offered; after: bytes consumed */
	union {
		void *dst;
		struct wd_datalist *list_dst;
	};
	__u32 dst_len;        /* before: room; after: bytes produced */
	wd_alg_comp_cb_t *cb; /* async only; runs inside a poll call */
	void *cb_param;
	enum wd_comp_op_type op_type;
	enum wd_buff_type data_fmt;
	__u32 last;   /* 1 with the end of a stream's input */
	__u32 status; /* look at it even when the call returns 0 */
	void *priv;
};

/* The result of WD_LZ77_ZSTD, for programs that name it. */
struct wd_lz77_zstd_data {
	void *literals_start, *sequences_start;
	__u32 lit_num, seq_num, lit_length_overflow_cnt, lit_length_overflow_pos;
	void *freq;
	__u32 blk_type;
};

/* Start in one of four ways, and stop with its partner. With your own contexts: */
int wd_comp_init(struct wd_ctx_config *config, struct wd_sched *sched);
void wd_comp_uninit(void);
/* With an algorithm's name: */
int wd_comp_init2_(char *algorithm, __u32 policy, int task_type, struct wd_ctx_params *params);
#define wd_comp_init2(algorithm, policy, task_type) wd_comp_init2_(algorithm, policy, task_type, NULL)
void wd_comp_uninit2(void);
/* From WD_COMP_CTX_NUM in the environment; `sched` may be NULL: */
int wd_comp_env_init(struct wd_sched *sched);
void wd_comp_env_uninit(void);
/* With a number of contexts of one kind: */
int wd_comp_ctx_num_init(__u32 node, __u32 op_type, __u32 contexts, __u8 mode);
void wd_comp_ctx_num_uninit(void);

int wd_comp_get_env_param(__u32 node, __u32 op_type, __u32 mode, __u32 *contexts, __u8 *is_polled);

/* 0 on failure. */
handle_t wd_comp_alloc_sess(struct wd_comp_sess_setup *setup);
/* Forgets the stream under way. */
int wd_comp_reset_sess(handle_t session);
void wd_comp_free_sess(handle_t session);

/* A whole stream as one request. */
int wd_do_comp_sync(handle_t session, struct wd_comp_req *req);
/* A whole stream of any size. */
int wd_do_comp_sync2(handle_t session, struct wd_comp_req *req);
/* The next piece of the session's stream. */
int wd_do_comp_strm(handle_t session, struct wd_comp_req *req);
/* Keep the buffers until the callback. -WD_EBUSY means: poll, then try again. */
int wd_do_comp_async(handle_t session, struct wd_comp_req *req);

/* Run the callbacks of finished requests, and count them: of all contexts, or of one. */
int wd_comp_poll(__u32 expected, __u32 *count);
int wd_comp_poll_ctx(__u32 index, __u32 expected, __u32 *count);

#ifdef __cplusplus
}
#endif
#endif
