// SPDX-License-Identifier: GPL-2.0-only
/*
 * A uacce device on each NUMA node, for tests in a virtual machine. It is no part of wd.
 *
 * A started queue copies the first word of its doorbell region to the first word of its ring
 * region. It polls as readable while that word differs from the ring's second, which the program
 * writes. It touches no memory of the program, and offers no SVA.
 */
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/slab.h>
#include <linux/uacce.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

#define NAME "wd_test"
#define QUEUES 4
#define MMIO_PAGES 1
#define DUS_PAGES 3

enum { ECHO, ACKNOWLEDGED };

struct test_queue {
	struct uacce_queue *owner;
	struct delayed_work watch;
	u64 *mmio;
	u64 *dus;
};

static void watch_doorbell(struct work_struct *work)
{
	struct test_queue *queue = container_of(work, struct test_queue, watch.work);
	u64 rung = READ_ONCE(*queue->mmio);

	if (rung != READ_ONCE(queue->dus[ECHO])) {
		WRITE_ONCE(queue->dus[ECHO], rung);
		wake_up_interruptible(&queue->owner->wait);
	}
	schedule_delayed_work(&queue->watch, 1);
}

static atomic_t *free_queues(struct uacce_device *uacce)
{
	return uacce->priv;
}

static int count_free(struct uacce_device *uacce)
{
	return atomic_read(free_queues(uacce));
}

static void put_queue(struct uacce_queue *q)
{
	struct test_queue *queue = q->priv;

	if (queue) {
		vfree(queue->mmio);
		vfree(queue->dus);
		kfree(queue);
	}
	atomic_inc(free_queues(q->uacce));
}

static int get_queue(struct uacce_device *uacce, unsigned long pasid, struct uacce_queue *q)
{
	struct test_queue *queue;

	if (atomic_dec_if_positive(free_queues(uacce)) < 0)
		return -EBUSY;
	q->priv = queue = kzalloc(sizeof(*queue), GFP_KERNEL);
	if (queue) {
		queue->owner = q;
		INIT_DELAYED_WORK(&queue->watch, watch_doorbell);
		queue->mmio = vmalloc_user(MMIO_PAGES * PAGE_SIZE);
		queue->dus = vmalloc_user(DUS_PAGES * PAGE_SIZE);
		if (queue->mmio && queue->dus)
			return 0;
	}
	put_queue(q);
	return -ENOMEM;
}

static int start_queue(struct uacce_queue *q)
{
	struct test_queue *queue = q->priv;

	schedule_delayed_work(&queue->watch, 1);
	return 0;
}

static void stop_queue(struct uacce_queue *q)
{
	struct test_queue *queue = q->priv;

	cancel_delayed_work_sync(&queue->watch);
}

static int has_news(struct uacce_queue *q)
{
	struct test_queue *queue = q->priv;

	return READ_ONCE(queue->dus[ECHO]) != READ_ONCE(queue->dus[ACKNOWLEDGED]);
}

static int map_region(struct uacce_queue *q, struct vm_area_struct *vma,
		      struct uacce_qfile_region *region)
{
	struct test_queue *queue = q->priv;

	return remap_vmalloc_range(vma, region->type == UACCE_QFRT_MMIO ? queue->mmio : queue->dus, 0);
}

static const struct uacce_ops ops = {
	.get_available_instances = count_free,
	.get_queue = get_queue,
	.put_queue = put_queue,
	.start_queue = start_queue,
	.stop_queue = stop_queue,
	.is_q_updated = has_news,
	.mmap = map_region,
};

static void unregister(void *uacce)
{
	uacce_remove(uacce);
}

static int probe(struct platform_device *device)
{
	struct uacce_interface interface = { .name = NAME, .ops = &ops };
	atomic_t *count = devm_kzalloc(&device->dev, sizeof(*count), GFP_KERNEL);
	struct uacce_device *uacce;

	if (!count)
		return -ENOMEM;
	atomic_set(count, QUEUES);
	uacce = uacce_alloc(&device->dev, &interface);
	if (IS_ERR(uacce))
		return PTR_ERR(uacce);
	uacce->priv = count;
	uacce->api_ver = "wd_test_v1";
	uacce->algs = "echo\nnothing";
	uacce->qf_pg_num[UACCE_QFRT_MMIO] = MMIO_PAGES;
	uacce->qf_pg_num[UACCE_QFRT_DUS] = DUS_PAGES;
	return devm_add_action_or_reset(&device->dev, unregister, uacce) ?: uacce_register(uacce);
}

static struct platform_driver driver = { .probe = probe, .driver.name = NAME };

/* There is no exit function: the module stays until the guest powers off. */
static int __init add_devices(void)
{
	int node;

	for_each_online_node(node) {
		struct platform_device *device = platform_device_alloc(NAME, node);
		int error;

		if (!device)
			return -ENOMEM;
		/* The platform bus then shows numa_node, as PCI does. */
		set_dev_node(&device->dev, node);
		error = platform_device_add(device);
		if (error) {
			platform_device_put(device);
			return error;
		}
	}
	return platform_driver_register(&driver);
}
module_init(add_devices);

MODULE_DESCRIPTION("uacce devices for the tests of wd");
MODULE_LICENSE("GPL");
