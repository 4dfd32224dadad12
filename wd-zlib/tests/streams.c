/* Random sequences of deflate calls. Whatever a flush promises is decoded at once. */
#include "check.h"

enum { ROOM = 4 << 20 };

static unsigned char packed[ROOM], decoded[ROOM];
static long live_blocks;

/* Dirty memory, so that nothing can count on zeros. */
static void *counted_alloc(void *opaque, unsigned items, unsigned size)
{
	++*(long *)opaque;
	return memset(malloc((size_t)items * size), 0xa5, (size_t)items * size);
}

static void counted_free(void *opaque, void *block)
{
	--*(long *)opaque;
	free(block);
}

static int run(z_stream *stream, int flush, unsigned step)
{
	int code;

	do {
		stream->next_out = packed + stream->total_out;
		stream->avail_out = min(step, ROOM - stream->total_out);
		code = deflate(stream, flush);
		CHECK(code == Z_OK || code == Z_BUF_ERROR || (code == Z_STREAM_END && flush == Z_FINISH));
		CHECK(stream->next_out == packed + stream->total_out);
	} while (stream->avail_out == 0 && code != Z_STREAM_END);
	CHECK(stream->avail_in == 0);
	return code;
}

/* Short steps make the decoder use its window, which then limits the distances. */
static int catch_up(z_stream *reader, size_t len, const unsigned char *dictionary, unsigned dictionary_len)
{
	int code;

	reader->avail_in = packed + len - reader->next_in;
	do {
		reader->next_out = decoded + reader->total_out;
		reader->avail_out = 300;
		code = inflate(reader, Z_NO_FLUSH);
		if (code == Z_NEED_DICT)
			code = inflateSetDictionary(reader, dictionary, dictionary_len);
	} while (code == Z_OK);
	return code;
}

static void check_restart(size_t start, size_t end, const unsigned char *plain, size_t len)
{
	z_stream reader = { .next_in = packed + start, .avail_in = end - start, .next_out = decoded, .avail_out = ROOM };

	CHECK(inflateInit2(&reader, -15) == Z_OK && inflate(&reader, Z_FINISH) == Z_STREAM_END);
	CHECK(reader.total_out == len && !memcmp(decoded, plain, len));
	inflateEnd(&reader);
}

static void one_stream(z_stream streams[2], z_stream **current, int bits)
{
	size_t len = below(PICK(1, 100, 9000, 150000, 700000)), at = 0, restart = 0, restart_at = 0;
	int is_raw = bits < 0, is_gzip = bits > 15, window = 1 << (abs(bits) & 15);
	unsigned dictionary_len = is_gzip || below(3) ? 0 : 1 + below(PICK(100, 50000));
	unsigned char *dictionary = sample(dictionary_len + len, below(3)), *plain = dictionary + dictionary_len;
	unsigned piece = PICK(50, 3000, 16384, 400000), step = PICK(7, 100, 16384, ROOM), calm = PICK(1, 4, 1000);
	z_stream *stream = *current, reader = { .next_in = packed };

	CHECK(inflateInit2(&reader, bits) == Z_OK);
	if (dictionary_len) {
		CHECK(deflateSetDictionary(stream, dictionary, dictionary_len) == Z_OK);
		CHECK(!is_raw || inflateSetDictionary(&reader, dictionary, dictionary_len) == Z_OK);
		CHECK(is_raw || stream->adler == adler32(1, dictionary, dictionary_len));
	}
	while (at < len) {
		int flush = below(calm) ? Z_NO_FLUSH : PICK(Z_SYNC_FLUSH, Z_SYNC_FLUSH, Z_FULL_FLUSH, Z_PARTIAL_FLUSH, Z_BLOCK);

		stream->next_in = plain + at;
		at += stream->avail_in = min(len - at, 1 + below(piece) + len / 300);
		run(stream, flush, step);
		CHECK(stream->total_in == min(dictionary_len, window) + at && stream->next_in == plain + at);
		if (flush != Z_NO_FLUSH && flush != Z_BLOCK) {
			CHECK(catch_up(&reader, stream->total_out, dictionary, dictionary_len) == Z_BUF_ERROR);
			CHECK(reader.total_out == at && (is_raw || is_gzip || reader.adler == stream->adler));
			CHECK(!is_gzip || stream->adler == crc32(0, plain, at));
			CHECK(flush == Z_PARTIAL_FLUSH || !memcmp(packed + stream->total_out - 4, "\0\0\xff\xff", 4));
		}
		if (flush == Z_FULL_FLUSH)
			restart = stream->total_out, restart_at = at;
		if (!below(8 * calm)) {
			int level = below(10), strategy = PICK(0, 0, 0, Z_FILTERED, Z_HUFFMAN_ONLY, Z_RLE, Z_FIXED), code;

			do {
				stream->next_out = packed + stream->total_out;
				stream->avail_out = step;
			} while ((code = deflateParams(stream, level, strategy)) == Z_BUF_ERROR);
			CHECK(code == Z_OK);
		}
		if (!below(20)) {
			z_stream *copy = &streams[stream == streams];

			CHECK(deflateCopy(copy, stream) == Z_OK && deflateEnd(stream) == Z_DATA_ERROR);
			stream = *current = copy;
		}
		if (!below(20)) {
			static unsigned char history[32768];
			unsigned history_len;

			CHECK(deflateGetDictionary(stream, history, &history_len) == Z_OK);
			CHECK(history_len <= window && history_len <= dictionary_len + at);
			CHECK(!memcmp(history, plain + at - history_len, history_len));
		}
	}
	CHECK(run(stream, Z_FINISH, step) == Z_STREAM_END);
	CHECK(catch_up(&reader, stream->total_out, dictionary, dictionary_len) == Z_STREAM_END);
	CHECK(reader.avail_in == 0 && reader.total_out == len && !memcmp(decoded, plain, len));
	CHECK(is_raw || reader.adler == stream->adler);
	if (restart)
		check_restart(restart, stream->total_out, plain + restart_at, len - restart_at);
	printf("%u: %lu bytes, checksum %lx\n", current_seed, stream->total_in, stream->adler);
	inflateEnd(&reader);
	free(dictionary);
}

int main(void)
{
	const char *rounds = getenv("WD_ZLIB_ROUNDS");

	for (unsigned round = 0; round < (rounds ? atoi(rounds) : 120); round++) {
		z_stream streams[2] = { { .zalloc = counted_alloc, .zfree = counted_free, .opaque = &live_blocks } };
		z_stream *stream = streams;

		seed(round);
		int window = PICK(15, 15, 15, 15, 9, 12, 14), bits = PICK(window, -window, window + 16);
		int level = PICK(-1, 0, 1, 3, 6, 9), memory = PICK(8, 8, 8, 1, 9), strategy = below(5) ? 0 : below(5);

		CHECK(deflateInit2(stream, level, Z_DEFLATED, bits, memory, strategy) == Z_OK && live_blocks > 0);
		one_stream(streams, &stream, bits);
		CHECK(deflateReset(stream) == Z_OK);
		one_stream(streams, &stream, bits);
		CHECK(deflateEnd(stream) == Z_OK && live_blocks == 0);
	}
}
