/* zlib_calls WORK BLOCK FILE...: prints the seconds that WORK takes on the files at level 6, and the bytes
 * that it writes. The time is each file's best of three. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef ZLIB_NG
#include <zlib-ng.h>
#define Z(name) zng_##name
typedef zng_stream z_stream;
#else
#include <zlib.h>
#define Z(name) name
#endif

enum { MOST = 64 << 20, CALL = 16 << 10 };

static unsigned char plain[MOST], packed[2 * MOST], decoded[MOST];
static size_t ends[MOST / 1024 + 1];

static void need(int condition, const char *what)
{
	if (!condition)
		fprintf(stderr, "%s failed\n", what), exit(1);
}

static size_t min(size_t a, size_t b)
{
	return a < b ? a : b;
}

static size_t pack_blocks(size_t len, size_t block)
{
	size_t total = 0;

	for (size_t at = 0; at < len; at += block) {
		size_t size = Z(compressBound)(min(block, len - at));

		need(Z(compress2)(packed + total, &size, plain + at, min(block, len - at), 6) == Z_OK, "compress2");
		ends[at / block] = total += size;
	}
	return total;
}

static size_t unpack_blocks(size_t len, size_t block)
{
	for (size_t at = 0, start = 0; at < len; start = ends[at / block], at += block) {
		size_t size = min(block, len - at);

		need(Z(uncompress)(decoded + at, &size, packed + start, ends[at / block] - start) == Z_OK, "uncompress");
	}
	return len;
}

/* The loop of zlib's own example: a block in, and 16 KiB of room at a time. */
static size_t pack_stream(size_t len, size_t block, int flush)
{
	z_stream stream = { .next_in = plain, .next_out = packed };

	need(Z(deflateInit)(&stream, 6) == Z_OK, "deflateInit");
	for (size_t at = 0; at < len; at += block) {
		stream.avail_in = min(block, len - at);
		do {
			stream.avail_out = CALL;
			Z(deflate)(&stream, at + block < len ? flush : Z_FINISH);
		} while (stream.avail_out == 0);
	}
	need(Z(deflateEnd)(&stream) == Z_OK, "deflate");
	return ends[0] = stream.total_out;
}

/* Every library reads the same bytes: those that the first run of `uncompress` has left beside the file. */
static void share_blocks(const char *path, size_t len, size_t block)
{
	char name[4096];

	snprintf(name, sizeof name, "%s.%zu", path, block);
	FILE *file = fopen(name, "rb");
	size_t count = (len + block - 1) / block;

	if (file) {
		need(fread(ends, sizeof *ends, count, file) == count && fread(packed, 1, sizeof packed, file), name);
	} else {
		size_t total = pack_blocks(len, block);

		need((file = fopen(name, "wb")) && fwrite(ends, sizeof *ends, count, file) && fwrite(packed, total, 1, file), name);
	}
	fclose(file);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **arguments)
{
	const char *work = arguments[1];
	int unpacks = !strcmp(work, "uncompress"), is_stream = !strncmp(work, "deflate", 7);
	size_t block = atol(arguments[2]), total = 0;
	double seconds = 0;

	for (char **path = arguments + 3; *path; path++) {
		FILE *file = fopen(*path, "rb");
		size_t len = file ? fread(plain, 1, MOST, file) : 0, size = 0;
		double best = 1e9;

		need(len > 0 && len < MOST && !fclose(file), *path);
		if (unpacks)
			share_blocks(*path, len, block);
		for (int round = 0; round < 3; round++) {
			double start = now();

			size = unpacks ? unpack_blocks(len, block) :
			       is_stream ? pack_stream(len, block, work[7] ? Z_SYNC_FLUSH : Z_NO_FLUSH) : pack_blocks(len, block);
			double took = now() - start;

			best = took < best ? took : best;
		}
		unpack_blocks(len, is_stream ? len : block);
		need(!memcmp(decoded, plain, len), "the round trip");
		seconds += best, total += size;
	}
	printf("%f %zu\n", seconds, total);
}
