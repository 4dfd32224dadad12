/* A link that cannot prove that it has stopped keeps the memory. That leak needs a process of its own. */
#include <signal.h>
#include <sys/wait.h>

#include "rig.h"

static void offer_and_wait(const char *uri, struct block src)
{
	wdt_network network;
	wdt_transfer sent, notice;
	wdt_peer peer;

	alarm(60);
	OK(wdt_register(src.bytes, src.span.length, &src.span.memory));
	OK(wdt_open(NULL, &network));
	OK(wdt_connect(network, uri, &peer));
	OK(wdt_send(peer, 1, &src.span, 1, 0, &sent));
	OK(wdt_send(peer, 2, NULL, 0, 0, &notice));
	wdt_wait(sent, NULL);
	_exit(1);
}

int main(void)
{
	char faults[] = "/tmp/wd-faults-XXXXXX", uri[301];
	struct block src = new_block(1 << 20, 1), dst = new_block(1 << 20, 0);
	wdt_network network;
	wdt_listener listener;
	wdt_transfer sent, received;
	wdt_peer peer;

	CHECK(dprintf(mkstemp(faults), "fault_config:\n  - name: link.quiesce\n") > 0);
	CHECK(setenv("D_FI_CONFIG", faults, 1) == 0);
	OK(wdt_open(NULL, &network));
	CHECK(unlink(faults) == 0 && unsetenv("D_FI_CONFIG") == 0);
	OK(wdt_listen(network, "tcp://127.0.0.1:0", &listener));
	OK(wdt_listener_uri(listener, uri, sizeof uri));
	pid_t child = fork();
	if (child == 0)
		offer_and_wait(uri, src);
	OK(wdt_accept(listener, 60000, &peer));
	OK(wdt_receive(peer, 2, NULL, 0, NULL, NULL, &received));
	OK(wdt_wait(received, NULL));
	OK(wdt_send(peer, 3, &src.span, 1, 0, &sent));

	/* A stopped sender never answers the read of its first chunk. */
	CHECK(kill(child, SIGSTOP) == 0 && waitpid(child, NULL, WUNTRACED) == child);
	int posted = wdt_receive(peer, 1, &dst.span, 1, NULL, NULL, &received), closed = wdt_close(peer);
	CHECK(kill(child, SIGKILL) == 0 && posted == WDT_OK && closed == WDT_OK);
	GIVES(WDT_WITHHELD, wdt_wait(received, NULL));
	GIVES(WDT_BUSY, wdt_unregister(dst.span.memory));
	GIVES(WDT_WITHHELD, wdt_wait(sent, NULL));
	GIVES(WDT_BUSY, wdt_unregister(src.span.memory));
	_exit(0);
}
