/* Each way in which a transfer can fail gives its code, and gives the memory back. */
#include <signal.h>
#include <sys/wait.h>

#include "rig.h"

static struct block src, dst;

static int refuse(const struct wdt_chunk *chunk, void *context)
{
	(void)context;
	return chunk->index == 2 ? 77 : 0;
}

static int end_own_transfer(const struct wdt_chunk *chunk, void *own)
{
	if (chunk->index == 0) {
		GIVES(WDT_BUSY, wdt_wait(*(wdt_transfer *)own, NULL));
		OK(wdt_cancel(*(wdt_transfer *)own));
	}
	return 0;
}

static void failures_reach_both_sides(struct pair pair)
{
	struct wdt_span small = { dst.span.memory, 0, 10 };
	wdt_transfer sent, received;

	OK(wdt_receive(pair.b, 1, &dst.span, 1, refuse, NULL, &received));
	OK(wdt_send(pair.a, 1, &src.span, 1, 0, &sent));
	GIVES(WDT_CALLBACK, wdt_wait(received, NULL));
	GIVES(WDT_CALLBACK, wdt_wait(sent, NULL));
	CHECK(strstr(wdt_error(), "77"));

	OK(wdt_receive(pair.b, 1, &small, 1, NULL, NULL, &received));
	OK(wdt_send(pair.a, 1, &src.span, 1, 0, &sent));
	GIVES(WDT_TOO_SMALL, wdt_wait(received, NULL));
	GIVES(WDT_TOO_SMALL, wdt_wait(sent, NULL));

	OK(wdt_receive(pair.b, 1, &dst.span, 1, end_own_transfer, &received, &received));
	OK(wdt_send(pair.a, 1, &src.span, 1, 0, &sent));
	GIVES(WDT_CANCELLED, wdt_wait(sent, NULL));
	GIVES(WDT_CANCELLED, wdt_wait(received, NULL));
}

static void a_timed_wait_changes_nothing(struct pair pair)
{
	wdt_transfer sent, received;

	OK(wdt_receive(pair.b, 2, &dst.span, 1, NULL, NULL, &received));
	GIVES(WDT_PENDING, wdt_wait_timeout(received, 0, NULL));
	GIVES(WDT_PENDING, wdt_wait_timeout(received, 20, NULL));
	GIVES(WDT_BUSY, wdt_unregister(dst.span.memory));
	OK(wdt_send(pair.a, 2, &src.span, 1, 0, &sent));
	OK(wdt_wait(received, NULL));
	OK(wdt_wait(sent, NULL));
	CHECK(memcmp(src.bytes, dst.bytes, src.span.length) == 0);
}

static void *wait_for_cancellation(void *transfer)
{
	int status;

	while ((status = wdt_wait(*(wdt_transfer *)transfer, NULL)) == WDT_BUSY) {}
	GIVES(WDT_CANCELLED, status);
	return NULL;
}

static void another_thread_cancels(struct pair pair)
{
	wdt_transfer received;
	pthread_t waiter;

	OK(wdt_receive(pair.b, 3, &dst.span, 1, NULL, NULL, &received));
	CHECK(pthread_create(&waiter, NULL, wait_for_cancellation, &received) == 0);
	while (wdt_wait_timeout(received, 0, NULL) == WDT_PENDING)
		usleep(1000);
	OK(wdt_cancel(received));
	CHECK(pthread_join(waiter, NULL) == 0);
}

static void *accept_until_closed(void *listener)
{
	wdt_peer peer;
	int status;

	while ((status = wdt_accept(*(wdt_listener *)listener, -1, &peer)) == WDT_BUSY) {}
	GIVES(WDT_CANCELLED, status);
	return NULL;
}

static void closing_ends_what_waits(struct pair pair)
{
	wdt_transfer sent, received;
	wdt_listener listener;
	wdt_peer nobody;
	pthread_t acceptor;

	OK(wdt_listen(pair.network, shm_uri(), &listener));
	CHECK(pthread_create(&acceptor, NULL, accept_until_closed, &listener) == 0);
	while (wdt_accept(listener, 0, &nobody) == WDT_PENDING)
		usleep(1000);
	OK(wdt_close(listener));
	CHECK(pthread_join(acceptor, NULL) == 0);

	OK(wdt_expose(pair.a, 4, &src.span, 1, 0));
	OK(wdt_send(pair.a, 4, &src.span, 1, 0, &sent));
	OK(wdt_receive(pair.b, 5, &dst.span, 1, NULL, NULL, &received));
	OK(wdt_close(pair.a));
	GIVES(WDT_CANCELLED, wdt_wait(sent, NULL));
	GIVES(WDT_UNAVAILABLE, wdt_wait(received, NULL));
	OK(wdt_close(pair.b));
	OK(wdt_close(pair.network));
}

static void closing_gives_exposed_memory_back(void)
{
	struct block room = new_block(8 << 20, 0);

	for (int turn = 0; turn < 20; turn++) {
		struct pair pair = open_pair_with(shm_uri(), 1 << 20);
		struct block store = new_block(8 << 20, 0);
		wdt_transfer pulled;

		OK(wdt_expose(pair.a, 1, &store.span, 1, 0));
		OK(wdt_pull(pair.b, 1, &(struct wdt_range){ 0, WDT_TO_END }, 1, &room.span, 1, NULL, NULL, &pulled));
		usleep(100 * turn);
		OK(wdt_close(pair.a));
		free_block(store);
		CHECK(wdt_wait(pulled, NULL) != WDT_WITHHELD);
		OK(wdt_close(pair.b));
		OK(wdt_close(pair.network));
	}
	free_block(room);
}

/* It runs first, since the sanitizer's allocator may be locked in the child of a busy parent. */
static void a_forked_peer_dies(void)
{
	const char *uri = shm_uri();
	wdt_network network;
	wdt_listener listener;
	wdt_transfer received;
	wdt_peer peer;
	int status;

	OK(wdt_open(NULL, &network));
	OK(wdt_listen(network, uri, &listener));
	pid_t child = fork();
	if (child == 0) {
		GIVES(WDT_BAD_HANDLE, wdt_connect(network, uri, &peer));
		GIVES(WDT_BAD_HANDLE, wdt_close(listener));
		OK(wdt_open(NULL, &network));
		OK(wdt_connect(network, uri, &peer));
		sleep(60);
		_exit(1);
	}
	OK(wdt_accept(listener, 60000, &peer));
	OK(wdt_receive(peer, 1, &dst.span, 1, NULL, NULL, &received));
	CHECK(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status));
	GIVES(WDT_UNAVAILABLE, wdt_wait(received, NULL));
	OK(wdt_close(peer));
	OK(wdt_close(listener));
	OK(wdt_close(network));
}

int main(void)
{
	src = new_block(40 * CHUNK, 1);
	dst = new_block(40 * CHUNK, 0);
	a_forked_peer_dies();

	struct pair pair = open_pair(shm_uri());
	failures_reach_both_sides(pair);
	a_timed_wait_changes_nothing(pair);
	another_thread_cancels(pair);
	closing_ends_what_waits(pair);
	closing_gives_exposed_memory_back();
	free_block(src);
	free_block(dst);
}
