/* png write|read FILE: an image goes through libpng, and comes back the same. */
#include "check.h"

#include <png.h>

int main(int count, char **arguments)
{
	png_image image = { .version = PNG_IMAGE_VERSION, .width = 900, .height = 700, .format = PNG_FORMAT_RGB };
	size_t len = PNG_IMAGE_SIZE(image);
	unsigned char *pixels = malloc(len), *back = malloc(len);

	for (size_t at = 0; at < len; at++)
		pixels[at] = at % 2700 / 11 + at / 2700 * (at % 3) + below(3);
	if (!strcmp(arguments[1], "write"))
		return !png_image_write_to_file(&image, arguments[2], 0, pixels, 0, NULL);
	CHECK(png_image_begin_read_from_file(&image, arguments[2]) && png_image_finish_read(&image, NULL, back, 0, NULL));
	CHECK(PNG_IMAGE_SIZE(image) == len && !memcmp(back, pixels, len));
}
