/*
 * One dma-buf, two devices. The C7x crops an image straight into NVDLA's feature layout, and NVDLA max-pools it.
 * The CPU never maps the buffer between them.
 *
 *     cc -o crop_pool crop_pool.c
 *     fakedev run --device c7x --device nvdla -- ./crop_pool
 *
 * It exits with 0 only if every call succeeded and the answer is right.
 */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../nvdla/examples/nvdla.h"
#include "c7x.h"

#define CHECK(call) check(call, #call)

enum { WIDTH = 16, HEIGHT = 12, LEFT = 5, TOP = 3, CROP = 8, POOLED = CROP / 2 };
enum { ATOM = 32, PAGE = 4096, PATIENCE_MS = 2000 };
enum { NETWORK, GRAPH, OPERATIONS, SURFACES, CROPPED, RESULT, IMAGE, BUFFERS }; /* NVDLA sees all but the last */

static int buffers[BUFFERS], allocated;
static uint8_t *memory[BUFFERS];

static int check(int result, const char *what)
{
	if (result < 0) {
		fprintf(stderr, "crop_pool: %s: %s\n", what, strerror(errno));
		exit(1);
	}
	return result;
}

static void require(int condition, int error, const char *what)
{
	errno = error;
	check(condition ? 0 : -1, what);
}

static void free_buffers(void)
{
	while (allocated--) {
		if (memory[allocated])
			munmap(memory[allocated], PAGE);
		close(buffers[allocated]);
	}
}

static void allocate_buffers(void)
{
	int heap = CHECK(open("/dev/dma_heap/linux,cma", O_RDWR | O_CLOEXEC));

	atexit(free_buffers);
	for (int i = 0; i < BUFFERS; i++) {
		struct dma_heap_allocation_data request = { .len = PAGE, .fd_flags = O_RDWR | O_CLOEXEC };

		CHECK(ioctl(heap, DMA_HEAP_IOCTL_ALLOC, &request));
		buffers[allocated++] = request.fd;
		if (i != CROPPED) {
			void *mapping = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, buffers[i], 0);

			check(mapping == MAP_FAILED ? -1 : 0, "mmap");
			memory[i] = mapping;
		}
	}
	close(heap);
}

static void sync_buffer(int buffer, uint64_t flags)
{
	CHECK(ioctl(buffers[buffer], DMA_BUF_IOCTL_SYNC, &(struct dma_buf_sync){ flags }));
}

static void fill(int buffer, const void *data, size_t size)
{
	sync_buffer(buffer, DMA_BUF_SYNC_START | DMA_BUF_SYNC_WRITE);
	memcpy(memory[buffer], data, size);
	sync_buffer(buffer, DMA_BUF_SYNC_END | DMA_BUF_SYNC_WRITE);
}

/* The request does not say which node it made, so we look for our name in sysfs. */
static int open_endpoint(void)
{
	struct rpmsg_endpoint_info info = { .src = RPMSG_ADDR_ANY, .dst = RPC_ENDPOINT };
	int control = CHECK(open("/dev/rpmsg_ctrl0", O_RDWR | O_CLOEXEC)), minor = -1;
	char text[64];
	glob_t names;

	snprintf(info.name, sizeof(info.name), "crop_pool-%d", (int)getpid());
	CHECK(ioctl(control, RPMSG_CREATE_EPT_IOCTL, &info));
	close(control);
	require(!glob("/sys/class/rpmsg/rpmsg[0-9]*/name", 0, NULL, &names), ENOENT, "/sys/class/rpmsg");
	for (size_t i = 0; i < names.gl_pathc; i++) {
		FILE *file = fopen(names.gl_pathv[i], "r");

		if (file && fscanf(file, "%63s", text) == 1 && !strcmp(text, info.name))
			sscanf(names.gl_pathv[i], "/sys/class/rpmsg/rpmsg%d", &minor);
		if (file)
			fclose(file);
	}
	globfree(&names);
	snprintf(text, sizeof(text), "/dev/rpmsg%d", minor);
	return check(open(text, O_RDWR | O_CLOEXEC), text);
}

static struct rpc_buffer attach(int rproc, int buffer, uint32_t size)
{
	struct rproc_dma_buf_attach_data data = { .fd = buffers[buffer] };

	CHECK(ioctl(rproc, RPROC_IOC_DMA_BUF_ATTACH, &data));
	return (struct rpc_buffer){ .address = data.da, .size = size };
}

static void crop_on_the_dsp(void)
{
	int rproc = CHECK(open("/dev/remoteproc0", O_RDONLY | O_CLOEXEC));
	struct copy_call call = {
		.header = { RPC_MAGIC, .version = 1, .service = 1, .opcode = RPC_OP_EXECUTE_WITH_PARAMS, .sequence = 1,
			    .payload_size = sizeof(call) - sizeof(call.header) },
		.kernel_id = KERNEL_COPY, .num_inputs = 1, .num_outputs = 1, .params_size = sizeof(call.params),
		.inputs = { attach(rproc, IMAGE, WIDTH * HEIGHT) },
		.outputs = { attach(rproc, CROPPED, CROP * CROP * ATOM) },
		/* Read pixel after pixel, and store each at the start of a memory atom. */
		.params.se = { .icnt = { 1, CROP, CROP }, .dim = { 1, WIDTH }, .flags = DIMFMT(3) },
		.params.sa = { .icnt = { 1, CROP, CROP }, .dim = { ATOM, CROP * ATOM }, .flags = DIMFMT(3) },
		.params.source_base = TOP * WIDTH + LEFT,
	};
	struct pollfd endpoint = { .fd = open_endpoint(), .events = POLLIN };
	struct rpc_header reply;

	/* No fence guards the buffer: only the reply says that the DSP has finished with it. */
	CHECK(write(endpoint.fd, &call, sizeof(call)));
	require(CHECK(poll(&endpoint, 1, PATIENCE_MS)), ETIMEDOUT, "the DSP's reply");
	require(CHECK(read(endpoint.fd, &reply, sizeof(reply))) == sizeof(reply), EPROTO, "the DSP's reply");
	require(!reply.status, -reply.status, "the DSP's copy");
	CHECK(ioctl(endpoint.fd, RPMSG_DESTROY_EPT_IOCTL));
	close(endpoint.fd);
	close(rproc);
}

static struct dla_data_cube square(int buffer, int side)
{
	int line = side * ATOM;

	return (struct dla_data_cube){ .address = buffer, .size = side * line, .width = side, .height = side, .channel = 1,
				       .line_stride = line, .surf_stride = side * line };
}

/* userspace/nvdla/examples/maxpool.c goes through these descriptors at leisure. */
static void pool_on_nvdla(void)
{
	const struct dla_consumer none = { .index = -1 };
	struct dla_network_desc network = {
		OPERATIONS, SURFACES, GRAPH, -1, -1, -1, -1, .op_head = { -1, -1, -1, [DLA_OP_PDP] = 0, -1, -1 },
		.num_rois = 1, .num_operations = 1, .num_addresses = IMAGE, .input_layer = -1,
	};
	struct dla_common_op_desc graph = { .op_type = DLA_OP_PDP, .consumers = { none, none, none, none, none, none }, none };
	struct dla_pdp_op_desc pooling = { .split_num = 1, POOL_MODE_MAX, .pool_width = 1, 1, .stride_x = 2, 2 };
	struct dla_data_cube cubes[] = { square(CROPPED, CROP), square(RESULT, POOLED) };
	struct nvdla_mem_handle list[IMAGE] = { { 0 } };
	struct nvdla_ioctl_submit_task task = { .num_addresses = IMAGE, .address_list = (uintptr_t)list };
	int node = CHECK(open("/dev/dri/renderD128", O_RDWR | O_CLOEXEC));

	fill(NETWORK, &network, sizeof(network));
	fill(GRAPH, &graph, sizeof(graph));
	fill(OPERATIONS, &pooling, sizeof(pooling));
	fill(SURFACES, cubes, sizeof(cubes));
	for (int i = 0; i < IMAGE; i++)
		list[i].fd = buffers[i];
	check(ioctl(node, DRM_IOCTL_NVDLA_SUBMIT, &(struct nvdla_submit_args){ (uintptr_t)&task, .num_tasks = 1 }), "SUBMIT");
	close(node);
}

int main(void)
{
	int8_t image[HEIGHT][WIDTH];
	int wrong = 0;

	for (int y = 0; y < HEIGHT; y++)
		for (int x = 0; x < WIDTH; x++)
			image[y][x] = (x * x * 7 + y * 29) % 100;
	allocate_buffers();
	fill(IMAGE, image, sizeof(image));
	crop_on_the_dsp();
	pool_on_nvdla();

	sync_buffer(RESULT, DMA_BUF_SYNC_START | DMA_BUF_SYNC_READ);
	for (int pixel = 0; pixel < POOLED * POOLED; pixel++) {
		int top = TOP + pixel / POOLED * 2, left = LEFT + pixel % POOLED * 2;
		int most = 0, answer = memory[RESULT][pixel * ATOM];

		for (int i = 0; i < 4; i++)
			if (image[top + i / 2][left + i % 2] > most)
				most = image[top + i / 2][left + i % 2];
		wrong |= answer != most;
		printf("%4d%s", answer, (pixel + 1) % POOLED ? "" : "\n");
	}
	sync_buffer(RESULT, DMA_BUF_SYNC_END | DMA_BUF_SYNC_READ);
	require(!wrong, EDOM, "the answer is wrong");
	return 0;
}
