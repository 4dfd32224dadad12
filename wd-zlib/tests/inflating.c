/* inflate stops where zlib does: at each block, and at a member's end. */
#include "check.h"

static unsigned char packed[1 << 20], decoded[1 << 21];

int main(void)
{
	FILE *file = fopen("members.gz", "rb");
	size_t len = fread(packed, 1, sizeof packed, file);

	for (unsigned round = 0; round < 40; round++) {
		z_stream stream = { .next_in = packed };
		int code, flush = round % 2 ? Z_BLOCK : Z_NO_FLUSH;

		seed(round);
		unsigned piece = PICK(1, 13, 4096, 1 << 20), step = PICK(1, 300, 16384, 1 << 21);

		CHECK(inflateInit2(&stream, 15 + 32) == Z_OK);
		do {
			stream.avail_in = min(piece, packed + len - stream.next_in);
			stream.next_out = decoded, stream.avail_out = step;
			code = inflate(&stream, flush);
			if (code != Z_OK || (flush == Z_BLOCK && stream.data_type & 128))
				printf("%d at %ld: %lu bytes, bits %d\n", code, stream.next_in - packed, stream.total_out,
				       code == Z_OK ? stream.data_type : 0);
		} while (code == Z_OK || (code == Z_STREAM_END && inflateReset(&stream) == Z_OK));
		puts(stream.msg);
		inflateEnd(&stream);
	}
	fclose(file);
}
