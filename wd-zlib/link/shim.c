/* What stable Rust cannot define: variadic functions, and the hooks that run at load and at exit. */
#define _GNU_SOURCE
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { Z_MEM_ERROR = -4 };

void wd_zlib_on_load(void);
void wd_zlib_on_exit(void);
int wd_zlib_print(void *file, const char *text, int len);

__attribute__((constructor)) static void at_load(void)
{
	wd_zlib_on_load();
}

__attribute__((destructor)) static void at_exit(void)
{
	wd_zlib_on_exit();
}

int gzvprintf(void *file, const char *format, va_list arguments)
{
	char *text;
	int len = vasprintf(&text, format, arguments);

	if (len < 0)
		return Z_MEM_ERROR;
	len = wd_zlib_print(file, text, len);
	free(text);
	return len;
}

int gzprintf(void *file, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	int len = gzvprintf(file, format, arguments);
	va_end(arguments);
	return len;
}
