/* Memory pools, block pools and the pools of wd_bmm.h. */
#include <uadk/wd.h>
#include <uadk/wd_bmm.h>
#include "check.h"

enum { UNIT = 4096, UNITS = 64, BLOCKS = 10 };

static unsigned long free_units(handle_t memory)
{
	struct wd_mempool_stats stats = { 0 };

	wd_mempool_stats(memory, &stats);
	CHECK(stats.blk_num == UNITS && stats.blk_size == UNIT);
	CHECK(stats.blk_usage_rate == (UNITS - stats.free_blk_num) * 100 / UNITS);
	return stats.free_blk_num;
}

static void check_blocks(handle_t memory, size_t size, unsigned long units)
{
	unsigned long before = free_units(memory);
	handle_t pool = wd_blockpool_create(memory, size, BLOCKS);
	struct wd_blockpool_stats stats;
	char *blocks[BLOCKS];

	CHECK(!WD_IS_ERR(pool) && free_units(memory) == before - units);
	for (int i = 0; i < BLOCKS; i++) {
		CHECK((blocks[i] = wd_block_alloc(pool)));
		memset(blocks[i], i, size);
	}
	CHECK(!wd_block_alloc(pool));
	wd_block_free(pool, blocks[0]);
	wd_block_free(pool, blocks[0]);
	wd_block_free(pool, blocks[1] + 1);
	wd_block_free(pool, &stats);
	wd_blockpool_stats(pool, &stats);
	CHECK(stats.free_block_num == 1 && stats.block_usage_rate == 90);
	CHECK(stats.mem_waste_rate == (units * UNIT - BLOCKS * size) * 100 / (units * UNIT));

	/* Blocks that are out outlive their pool. */
	wd_blockpool_destroy(pool);
	CHECK(!wd_block_alloc(pool) && free_units(memory) == before - units);
	for (int i = 1; i < BLOCKS; i++) {
		CHECK(blocks[i][0] == i && blocks[i][size - 1] == i);
		wd_block_free(pool, blocks[i]);
	}
	CHECK(free_units(memory) == before);
	wd_blockpool_destroy(pool);
}

static void check_context_pool(void)
{
	struct wd_mempool_setup setup = { .block_size = 3000, .block_num = 2, .align_size = 64 };
	handle_t context = wd_find_ctx("zlib");
	void *pool = wd_mempool_alloc(context, &setup), *first, *second;
	__u32 count;

	CHECK(pool && wd_get_bufsize(pool) == 3000 && !wd_mem_alloc(pool, 3001));
	first = wd_mem_alloc(pool, 1);
	second = wd_mem_alloc(pool, 3000);
	CHECK(first && second && first != second && (uintptr_t)second % 64 == 0);
	CHECK(!wd_mem_alloc(pool, 1) && !wd_get_fail_num(pool, &count) && count == 1);
	CHECK(wd_mem_map(pool, first, 1) == first);
	wd_mem_free(pool, first);
	wd_mem_free(pool, first);
	CHECK(!wd_get_free_num(pool, &count) && count == 1);
	wd_mem_free(pool, second);
	wd_mempool_free(context, pool);
	CHECK(wd_get_free_num(pool, &count) == -WD_EINVAL && !wd_mem_alloc(pool, 1));
	CHECK(!wd_mempool_alloc(context, NULL) && !wd_find_ctx("rsa"));
	CHECK(!wd_insert_ctx_list(context, "rsa") && wd_find_ctx("rsa") == context);
	CHECK(!wd_find_ctx("rsa"));
	wd_remove_ctx_list();
	CHECK(!wd_mempool_alloc(context, &setup));
}

int main(void)
{
	handle_t memory = wd_mempool_create(UNITS * UNIT - 1, 0), gap, kept;

	CHECK(!WD_IS_ERR(memory));
	gap = wd_blockpool_create(memory, UNIT, 3);
	kept = wd_blockpool_create(memory, UNIT, 1);
	wd_blockpool_destroy(gap);
	CHECK(WD_HANDLE_ERR(wd_blockpool_create(memory, 61 * UNIT, 1)) == -WD_ENOMEM);
	check_blocks(memory, 1000, 3);
	check_blocks(memory, UNIT, 10);
	check_blocks(memory, UNIT + 1, 20);
	wd_blockpool_destroy(kept);

	CHECK(WD_HANDLE_ERR(wd_blockpool_create(memory, 0, 1)) == -WD_EINVAL);
	CHECK(WD_HANDLE_ERR(wd_blockpool_create(memory, SIZE_MAX, SIZE_MAX)) == -WD_ENOMEM);
	CHECK(free_units(memory) == UNITS);
	wd_mempool_stats(memory, NULL);
	wd_mempool_destroy(memory);
	CHECK(WD_HANDLE_ERR(wd_blockpool_create(memory, 1, 1)) == -WD_EINVAL);
	CHECK(WD_HANDLE_ERR(wd_mempool_create(0, 0)) == -WD_EINVAL);
	CHECK(WD_HANDLE_ERR(wd_mempool_create(1, -1)) == -WD_EINVAL);
	CHECK(WD_HANDLE_ERR(wd_mempool_create(1, 5000)) == -WD_EINVAL);
	CHECK(WD_HANDLE_ERR(wd_mempool_create(SIZE_MAX, 0)) == -WD_ENOMEM);
	check_context_pool();
	return 0;
}
