/* Pools of blocks that belong to a context. Their functions fit struct wd_mm_ops. */
#ifndef _WD_SVA_BMM_H
#define _WD_SVA_BMM_H

#include <stdint.h>
#include "wd.h"

#ifdef __cplusplus
extern "C" {
#endif

struct wd_mempool_setup {
	__u32 block_size, block_num, align_size;
	struct wd_mm_ops ops;
};

/* NULL on failure. */
void *wd_mempool_alloc(handle_t ctx, struct wd_mempool_setup *setup);
void wd_mempool_free(handle_t ctx, void *pool);
__u32 wd_get_bufsize(void *pool);
__u32 wd_get_dev_id(void *pool);
int wd_get_free_num(void *pool, __u32 *free_blocks);
int wd_get_fail_num(void *pool, __u32 *failures);

void *wd_mem_alloc(void *pool, size_t size);
void wd_mem_free(void *pool, void *block);
/* The address at which the device sees a block. */
void *wd_mem_map(void *pool, void *block, size_t size);
void wd_mem_unmap(void *pool, void *device_address, void *block, size_t size);

/* Contexts by algorithm, so that a program which opened none can make a pool. */
handle_t wd_find_ctx(const char *algorithm);
int wd_insert_ctx_list(handle_t ctx, char *algorithm);
void wd_remove_ctx_list(void);

#ifdef __cplusplus
}
#endif
#endif
