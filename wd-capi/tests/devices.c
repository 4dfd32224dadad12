/* Device lists and contexts, on the CPU or on the model. */
#include <stdlib.h>
#include <uadk/wd.h>
#include <uadk/wd_alg.h>
#include "check.h"

static void check_name(char *path, int driver_only, const char *expected)
{
	char *name = wd_get_accel_name(path, driver_only);

	CHECK(expected ? name && !strcmp(name, expected) : !name);
	free(name);
}

static void check_list(void)
{
	struct uacce_dev_list *list = wd_get_accel_list("gzip"), *added = calloc(1, sizeof(*added));
	struct { unsigned long bits, *words; } *mask;

	CHECK(list && list->dev->numa_id == 0 && wd_get_avail_ctx(list->dev) > 0);
	CHECK(wd_is_isolate(list->dev) == 0);
	added->dev = wd_clone_dev(list->dev);
	added->dev->numa_id = 70;
	wd_add_dev_to_list(list, added);
	wd_add_dev_to_list(list, added);
	CHECK(!added->next && wd_find_dev_by_numa(list, 70) == added->dev);
	CHECK(wd_find_dev_by_numa(list, 0) == list->dev);
	CHECK(WD_PTR_ERR(wd_find_dev_by_numa(list, 71)) == -WD_ENODEV);
	mask = (void *)wd_create_device_nodemask(list);
	CHECK(mask->bits > 70 && mask->words[0] & 1 && mask->words[1] == 1 << 6);
	wd_free_device_nodemask((void *)mask);
	wd_free_list_accels(list);
}

static void check_context(bool is_hardware)
{
	struct uacce_dev *device = wd_get_accel_dev("zlib");
	handle_t context = wd_request_ctx(device);
	void *rings;

	CHECK(context && wd_is_sva(context) == 1 && wd_get_numa_id(context) == device->numa_id);
	free(device);
	CHECK(!strcmp(wd_ctx_get_api(context), is_hardware ? "hisi_qm_v3" : "wd_cpu"));
	CHECK(strstr(wd_ctx_get_dev_name(context), is_hardware ? "hisi_zip-" : "wd_cpu-"));
	CHECK(!wd_ctx_set_priv(context, &rings) && wd_ctx_get_priv(context) == &rings);
	rings = wd_ctx_mmap_qfr(context, UACCE_QFRT_DUS);
	CHECK(!!rings == is_hardware && !!wd_ctx_mmap_qfr(context, UACCE_QFRT_MMIO) == is_hardware);
	CHECK(!!wd_ctx_get_region_size(context, UACCE_QFRT_DUS) == is_hardware);
	CHECK(!wd_ctx_mmap_qfr(context, 99) && !wd_ctx_get_region_size(context, 99));
	CHECK(wd_ctx_set_io_cmd(context, _IO('?', 9), NULL) == -1);
	CHECK(wd_ctx_start(context) == 0 && wd_ctx_wait(context, 1) == 0);
	CHECK(wd_release_ctx_force(context) == 0);
	wd_ctx_unmap_qfr(context, UACCE_QFRT_DUS);
	wd_ctx_unmap_qfr(context, UACCE_QFRT_DUS);
	wd_release_ctx(context);

	wd_release_ctx(context);
	CHECK(wd_ctx_start(context) == -WD_EINVAL && wd_ctx_wait(context, 0) == -WD_EINVAL);
	CHECK(!wd_ctx_get_api(context) && wd_get_numa_id(context) == -WD_EINVAL);
}

/* The model has 64 queues. */
static void check_contexts_take_no_queue(void)
{
	struct uacce_dev *device = wd_get_accel_dev("zlib");
	handle_t contexts[100];

	for (int i = 0; i < 100; i++)
		CHECK((contexts[i] = wd_request_ctx(device)));
	for (int i = 0; i < 100; i++)
		wd_release_ctx(contexts[i]);
	free(device);
}

int main(void)
{
	bool has_model = getenv("QM_MODEL_ROOT");
	struct uacce_dev *device;
	struct uacce_dev_list *list;

	check_name("/dev/hisi_zip-12", 0, "hisi_zip-12");
	check_name("/dev/hisi_zip-12", 1, "hisi_zip");
	check_name("hisi-zip", 1, "hisi-zip");
	check_name("/dev/zip-0/", 0, NULL);
	check_name("zip-0", 2, NULL);
	check_list();
	check_context(has_model);
	check_contexts_take_no_queue();

	CHECK(!wd_get_accel_list("rsa") && !wd_get_accel_list("zli") && !wd_get_accel_list(NULL));
	CHECK(!wd_request_ctx(NULL) && !wd_clone_dev(NULL) && wd_get_avail_ctx(NULL) == -WD_EINVAL);
	CHECK(WD_PTR_ERR(wd_create_device_nodemask(NULL)) == -WD_EINVAL);
	CHECK(wd_alg_driver_register(NULL) == -EOPNOTSUPP && !wd_get_alg_head()->next);

	setenv("WD_ENGINE", "hardware", 1);
	device = wd_get_accel_dev("zlib");
	CHECK(!!device == has_model);
	free(device);

	setenv("WD_ENGINE", " CPU\r", 1);
	check_context(false);
	list = wd_get_accel_list("deflate");
	CHECK(!has_model || !WD_IS_ERR(wd_find_dev_by_numa(list, 1)));
	wd_free_list_accels(list);
	return 0;
}
