/* The ready-made schedulers, through the function pointers that programs call. */
#include <string.h>
#include <uadk/wd_comp.h>
#include <uadk/wd_sched.h>

#include "check.h"

static __u32 waiting[16];
static int calls, failure;

static int fake_poll(__u32 index, __u32 expected, __u32 *count)
{
	CHECK(index < 16 && expected == 1);
	calls++;
	if (failure)
		return failure;
	if (!waiting[index])
		return -WD_EAGAIN;
	waiting[index]--;
	*count = 1;
	return 0;
}

static int add(struct wd_sched *sched, int place, int type, int mode, __u32 begin, __u32 end)
{
	struct sched_params params = { place, type, mode, begin, end, place };

	return wd_sched_rr_instance(sched, &params);
}

static void *new_key(struct wd_sched *sched, int place, int type)
{
	struct sched_params params = { .numa_id = place, .type = type, .dev_id = place };

	return (void *)sched->sched_init(sched->h_sched_ctx, &params);
}

static __u32 pick(struct wd_sched *sched, void *key, int mode)
{
	return sched->pick_next_ctx(sched->h_sched_ctx, key, mode);
}

static void round_robin(void)
{
	struct wd_sched *sched = wd_sched_rr_alloc(SCHED_POLICY_RR, 2, 2, fake_poll);
	void *refused = (void *)-WD_EINVAL;
	__u32 count = 0;

	CHECK(sched && sched->name && sched->sched_policy == SCHED_POLICY_RR);
	CHECK(new_key(sched, 0, 0) == refused);
	CHECK(add(sched, 2, 0, 0, 0, 0) == -WD_EINVAL && add(sched, -1, 0, 0, 0, 0) == -WD_EINVAL);
	CHECK(add(sched, 0, 2, 0, 0, 0) == -WD_EINVAL && add(sched, 0, 0, 2, 0, 0) == -WD_EINVAL);
	CHECK(add(sched, 0, 0, 0, 1, 0) == -WD_EINVAL);
	CHECK(wd_sched_rr_instance(sched, NULL) == -WD_EINVAL && add(NULL, 0, 0, 0, 0, 0) == -WD_EINVAL);
	CHECK(!add(sched, 0, 0, CTX_MODE_SYNC, 0, 2) && !add(sched, 1, 0, CTX_MODE_SYNC, 3, 3));
	CHECK(!add(sched, 1, 0, CTX_MODE_ASYNC, 4, 5) && !add(sched, 1, 1, CTX_MODE_ASYNC, 6, 6));

	void *one = new_key(sched, 0, 0), *two = new_key(sched, 0, 0);
	void *far = new_key(sched, 1, 0), *other = new_key(sched, -1, 1);

	for (__u32 i = 0; i < 7; i++) {
		CHECK(pick(sched, one, CTX_MODE_SYNC) == 0);
		CHECK(pick(sched, two, CTX_MODE_SYNC) == 1);
		CHECK(pick(sched, far, CTX_MODE_SYNC) == 3);
		/* Node 0 has no async context. */
		CHECK(pick(sched, one, CTX_MODE_ASYNC) == 4 && pick(sched, two, CTX_MODE_ASYNC) == 5);
		CHECK(pick(sched, other, CTX_MODE_ASYNC) == 6);
		CHECK(pick(sched, other, CTX_MODE_SYNC) == INVALID_POS);
	}
	CHECK(pick(sched, NULL, CTX_MODE_SYNC) == INVALID_POS);
	CHECK(new_key(sched, 2, 0) == refused && new_key(sched, 0, 2) == refused);
	free(one), free(two), free(far), free(other);

	waiting[4] = 3, waiting[6] = 2;
	CHECK(!sched->poll_policy(sched->h_sched_ctx, 3, &count) && count == 3);
	CHECK(waiting[4] == 1 && waiting[6] == 1);
	CHECK(!sched->poll_policy(sched->h_sched_ctx, 9, &count) && count == 5);
	calls = count = 0;
	CHECK(!sched->poll_policy(sched->h_sched_ctx, 1, &count) && count == 0 && calls == 3);
	CHECK(sched->poll_policy(sched->h_sched_ctx, 1, NULL) == -WD_EINVAL);
	failure = -WD_HW_EACCESS;
	CHECK(sched->poll_policy(sched->h_sched_ctx, 1, &count) == -WD_HW_EACCESS);
	failure = 0;

	struct wd_sched stale = *sched;

	wd_sched_rr_release(sched), wd_sched_rr_release(sched), wd_sched_rr_release(&stale);
	CHECK(stale.poll_policy(stale.h_sched_ctx, 1, &count) == -WD_EINVAL);
}

static void fixed(int policy, __u32 async_index)
{
	struct wd_sched *sched = wd_sched_rr_alloc(policy, 1, 1, fake_poll);
	__u32 count = 0;

	CHECK(sched && !new_key(sched, 0, 0) && add(sched, 0, 0, 0, 0, 0) == -WD_EINVAL);
	CHECK(pick(sched, NULL, CTX_MODE_SYNC) == 0 && pick(sched, NULL, CTX_MODE_ASYNC) == async_index);
	waiting[0] = waiting[1] = 2;
	CHECK(!sched->poll_policy(sched->h_sched_ctx, 4, &count) && count == 2 && !waiting[async_index]);
	wd_sched_rr_release(sched);
}

static void by_device(void)
{
	struct wd_sched *sched = wd_sched_rr_alloc(SCHED_POLICY_DEV, 1, 0, NULL);
	__u32 count = 0;

	for (int i = 0; i < 16; i++)
		CHECK(!add(sched, 100 + i, 0, CTX_MODE_SYNC, i, i));
	CHECK(add(sched, 99, 0, CTX_MODE_SYNC, 0, 0) == -WD_EINVAL);
	CHECK(!add(sched, 107, 0, CTX_MODE_SYNC, 0, 0) && !add(sched, 108, 0, CTX_MODE_ASYNC, 16, 16));

	void *key = new_key(sched, 107, 0);

	CHECK(pick(sched, key, CTX_MODE_SYNC) == 7 && pick(sched, key, CTX_MODE_ASYNC) == INVALID_POS);
	CHECK(new_key(sched, 99, 0) == (void *)-WD_EINVAL);
	CHECK(sched->sched_init(sched->h_sched_ctx, NULL) == (handle_t)-WD_EINVAL);
	CHECK(sched->poll_policy(sched->h_sched_ctx, 1, &count) == -WD_EINVAL);
	free(key);
	wd_sched_rr_release(sched);
}

int main(void)
{
	CHECK(!wd_sched_rr_alloc(SCHED_POLICY_BUTT, 1, 1, NULL));
	CHECK(!wd_sched_rr_alloc(SCHED_POLICY_RR, 0, 1, NULL));
	CHECK(!wd_sched_rr_alloc(SCHED_POLICY_RR, 1, 0, NULL));
	wd_sched_rr_release(NULL);
	round_robin();
	fixed(SCHED_POLICY_NONE, 0);
	fixed(SCHED_POLICY_SINGLE, 1);
	by_device();
	return 0;
}
