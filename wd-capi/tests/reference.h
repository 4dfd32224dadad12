/* Seeded data, and zlib as the reference. zlib's z_stream is renamed, since UADK has its own. */
#ifndef REFERENCE_H
#define REFERENCE_H

#include <string.h>

#define z_stream_s reference_stream_s
#define z_stream reference_stream
#define z_streamp reference_streamp
#define internal_state reference_state
#define alloc_func reference_alloc
#define free_func reference_free
#include <zlib.h>

#include "check.h"

enum { MOST = 300000, ROOM = 2 * MOST };

/* By enum wd_comp_alg_type. */
static const int WINDOW_BITS[] = { -15, 15, 31 };
static unsigned char plain[MOST], packed[ROOM], unpacked[ROOM];

/* From 1 to `most`, but no more than `left`. */
static inline unsigned cut(unsigned most, unsigned left)
{
	unsigned len = 1 + rand() % most;

	return len < left ? len : left;
}

/* Stretches of noise and of text. */
static inline void make_plain(void)
{
	srand(9);
	for (unsigned i = 0; i < MOST; i++)
		plain[i] = i / 700 % 3 ? "a few words "[i % 12] : rand();
}

/* Packs the start of `plain`. A gzip header gets a name. */
static inline unsigned reference_pack(int format, unsigned len, unsigned char *out)
{
	reference_stream z = { .next_in = plain, .avail_in = len, .next_out = out, .avail_out = MOST };
	gz_header header = { .name = (Bytef *)"name.txt" };

	CHECK(deflateInit2(&z, 6, Z_DEFLATED, WINDOW_BITS[format], 8, 0) == Z_OK);
	CHECK(WINDOW_BITS[format] < 16 || deflateSetHeader(&z, &header) == Z_OK);
	CHECK(deflate(&z, Z_FINISH) == Z_STREAM_END);
	deflateEnd(&z);
	return z.total_out;
}

/* Checks that the start of `packed` is exactly the start of `plain`, and whether it has ended. */
static inline void check_with_zlib(int format, unsigned packed_len, unsigned len, int has_ended)
{
	reference_stream z = { .next_in = packed, .avail_in = packed_len,
			   .next_out = unpacked, .avail_out = ROOM };

	CHECK(inflateInit2(&z, WINDOW_BITS[format]) == Z_OK);
	CHECK(inflate(&z, Z_SYNC_FLUSH) == (has_ended ? Z_STREAM_END : Z_OK));
	CHECK(z.avail_in == 0 && z.total_out == len && !memcmp(unpacked, plain, len));
	inflateEnd(&z);
	memset(unpacked, 0, len);
}

/* The data's length, and the most input and output of one call. */
static const struct shape {
	unsigned len, in, out;
} SHAPES[] = {
	{ 0, 1, 1 }, { 1, 1, 1 }, { 900, 900, 1 }, { 200, 1, 50 }, { 5000, 300, 40 },
	{ MOST, 70000, 70000 }, { MOST, 100 * MOST, 9000 },
};
enum { SHAPE_COUNT = sizeof(SHAPES) / sizeof(*SHAPES) };

#undef z_stream_s
#undef z_stream
#undef z_streamp
#undef internal_state
#undef alloc_func
#undef free_func

#endif
