/*
 * The smallest NVDLA program: 2x2 max pooling of a 4x4 int8 image, with the descriptors written by hand.
 *
 *     cc -o maxpool maxpool.c
 *     fakedev run -- ./maxpool
 *     fakedev run --device nvdla:nv_small -- ./maxpool nv_small
 *
 * It exits with 0 only if every call succeeded and the answer is right.
 */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "nvdla.h"

#define NODE "/dev/dri/renderD128"
#define IOCTL(fd, request, arg) checked_ioctl(fd, request, arg, #request)

enum { NETWORK, GRAPH, OPERATIONS, SURFACES, INPUT, OUTPUT, BUFFERS }; /* the task's address list */
enum { SIDE = 4, MAX_ATOM = 32, BUFFER_SIZE = 4096, ATTEMPTS = 16 };

static const int8_t image[SIDE][SIDE] = { { 1, 2, -3, -4 }, { 5, 6, -7, -8 }, { 9, 0, 11, 12 }, { 3, 4, 15, 14 } };
static const int8_t expected[SIDE / 2][SIDE / 2] = { { 6, -3 }, { 9, 15 } };

struct buffer {
	uint32_t handle; /* of the GEM object; 0 until there is one */
	int fd;          /* of its dma-buf; -1 until there is one */
};

static int fail(const char *what)
{
	fprintf(stderr, "maxpool: %s: %s\n", what, strerror(errno));
	return -1;
}

static int checked_ioctl(int fd, unsigned long request, void *arg, const char *name)
{
	for (int attempt = 1; ioctl(fd, request, arg) < 0; attempt++)
		if ((errno != EINTR && errno != EAGAIN) || attempt == ATTEMPTS)
			return fail(name);
	return 0;
}

static int allocate(int node, struct buffer *buffer)
{
	struct nvdla_gem_create_args create = { .size = BUFFER_SIZE };
	struct drm_prime_handle export = { .flags = O_RDWR | O_CLOEXEC };

	if (IOCTL(node, DRM_IOCTL_NVDLA_GEM_CREATE, &create))
		return -1;
	buffer->handle = export.handle = create.handle;
	if (IOCTL(node, DRM_IOCTL_PRIME_HANDLE_TO_FD, &export))
		return -1;
	buffer->fd = export.fd;
	return 0;
}

static int release(int node, const struct buffer *buffer)
{
	struct nvdla_gem_destroy_args destroy = { .handle = buffer->handle };
	int error = 0;

	if (buffer->fd >= 0 && close(buffer->fd))
		error = fail("close");
	if (buffer->handle)
		error |= IOCTL(node, DRM_IOCTL_NVDLA_GEM_DESTROY, &destroy);
	return error;
}

/* Copy into or out of a buffer. The CPU may touch a dma-buf's mapping only between SYNC_START and SYNC_END. */
static int copy(const struct buffer *buffer, void *data, size_t size, int direction)
{
	struct dma_buf_sync start = { DMA_BUF_SYNC_START | direction }, end = { DMA_BUF_SYNC_END | direction };
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, buffer->fd, 0);

	if (memory == MAP_FAILED)
		return fail("mmap");
	int error = IOCTL(buffer->fd, DMA_BUF_IOCTL_SYNC, &start);
	if (!error) {
		if (direction == DMA_BUF_SYNC_WRITE)
			memcpy(memory, data, size);
		else
			memcpy(data, memory, size);
		error = IOCTL(buffer->fd, DMA_BUF_IOCTL_SYNC, &end);
	}
	return munmap(memory, size) ? fail("munmap") : error;
}

/* One channel of feature data. Each pixel takes a whole memory atom, and the other channels' bytes go unused. */
static struct dla_data_cube cube(int address, int side, int atom)
{
	return (struct dla_data_cube){
		.address = address, .width = side, .height = side, .channel = 1,
		.line_stride = side * atom, .surf_stride = side * side * atom, .size = side * side * atom,
	};
}

static int write_task(const struct buffer *buffers, int atom)
{
	struct dla_network_desc network = {
		.dependency_graph_index = GRAPH, .operation_desc_index = OPERATIONS, .surface_desc_index = SURFACES,
		.lut_data_index = -1, .roi_array_index = -1, .surface_index = -1, .stat_list_index = -1, .input_layer = -1,
		.num_rois = 1, .num_operations = 1, .num_addresses = BUFFERS,
	};
	struct dla_common_op_desc graph = { .op_type = DLA_OP_PDP, .fused_parent.index = -1 };
	union dla_operation_container operation = { .size = { 0 } };
	union dla_surface_container surface = { .size = { 0 } };
	int8_t input[SIDE * SIDE * MAX_ATOM] = { 0 };

	for (int processor = 0; processor < DLA_OP_NUM; processor++) {
		network.op_head[processor] = processor == DLA_OP_PDP ? 0 : -1;
		graph.consumers[processor].index = -1;
	}
	operation.pdp_op = (struct dla_pdp_op_desc){
		.split_num = 1, .pool_mode = POOL_MODE_MAX, .pool_width = 1, .pool_height = 1, .stride_x = 2, .stride_y = 2,
	};
	surface.pdp_surface.src_data = cube(INPUT, SIDE, atom);
	surface.pdp_surface.dst_data = cube(OUTPUT, SIDE / 2, atom);
	for (int pixel = 0; pixel < SIDE * SIDE; pixel++)
		input[pixel * atom] = image[pixel / SIDE][pixel % SIDE];

	return copy(&buffers[NETWORK], &network, sizeof(network), DMA_BUF_SYNC_WRITE) ||
	       copy(&buffers[GRAPH], &graph, sizeof(graph), DMA_BUF_SYNC_WRITE) ||
	       copy(&buffers[OPERATIONS], &operation, sizeof(operation), DMA_BUF_SYNC_WRITE) ||
	       copy(&buffers[SURFACES], &surface, sizeof(surface), DMA_BUF_SYNC_WRITE) ||
	       copy(&buffers[INPUT], input, sizeof(input), DMA_BUF_SYNC_WRITE);
}

/* Returns when the hardware has finished. */
static int submit(int node, const struct buffer *buffers)
{
	struct nvdla_mem_handle addresses[BUFFERS];
	struct nvdla_ioctl_submit_task task = { .num_addresses = BUFFERS, .address_list = (uintptr_t)addresses };
	struct nvdla_submit_args args = { .tasks = (uintptr_t)&task, .num_tasks = 1 };

	for (int i = 0; i < BUFFERS; i++)
		addresses[i] = (struct nvdla_mem_handle){ .fd = buffers[i].fd };
	return IOCTL(node, DRM_IOCTL_NVDLA_SUBMIT, &args);
}

static int show_result(const struct buffer *buffers, int atom)
{
	int8_t output[SIDE * SIDE / 4 * MAX_ATOM];
	int wrong = 0;

	if (copy(&buffers[OUTPUT], output, sizeof(output), DMA_BUF_SYNC_READ))
		return -1;
	for (int y = 0; y < SIDE / 2; y++) {
		for (int x = 0; x < SIDE / 2; x++) {
			int8_t value = output[(y * SIDE / 2 + x) * atom];

			printf("%4d", value);
			wrong |= value != expected[y][x];
		}
		putchar('\n');
	}
	if (wrong)
		fputs("maxpool: that is not the right answer\n", stderr);
	return wrong;
}

int main(int argc, char **argv)
{
	int atom = argc > 1 && !strcmp(argv[1], "nv_small") ? 8 : MAX_ATOM;
	struct buffer buffers[BUFFERS];
	int error = 0, count = 0;
	int node = open(NODE, O_RDWR | O_CLOEXEC);

	if (node < 0) {
		fail(NODE);
		return 1;
	}
	while (count < BUFFERS && !error) {
		buffers[count] = (struct buffer){ .fd = -1 };
		error = allocate(node, &buffers[count++]);
	}
	error = error || write_task(buffers, atom) || submit(node, buffers) || show_result(buffers, atom);
	while (count)
		error |= release(node, &buffers[--count]);
	if (close(node))
		error = fail("close");
	return error != 0;
}
