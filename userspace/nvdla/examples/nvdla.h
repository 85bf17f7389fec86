/* As much of the NVDLA interface as maxpool.c needs. It takes the place of libdrm's and the driver's headers. */
#ifndef FAKEDEV_EXAMPLE_NVDLA_H
#define FAKEDEV_EXAMPLE_NVDLA_H

#include <stdint.h>
#include <sys/ioctl.h>

/* Requests. A pointer travels as a 64-bit number. */

struct nvdla_mem_handle { uint32_t fd, reserved; uint64_t offset; };
struct nvdla_ioctl_submit_task { uint32_t num_addresses, timeout; uint64_t address_list; };
struct nvdla_submit_args { uint64_t tasks; uint16_t num_tasks, flags; uint32_t version; };
struct nvdla_gem_create_args { uint32_t handle, flags; uint64_t size; };
struct nvdla_gem_destroy_args { uint32_t handle; };
struct drm_prime_handle { uint32_t handle, flags; int32_t fd; };
struct dma_buf_sync { uint64_t flags; };

#define DRM_IOCTL_PRIME_HANDLE_TO_FD _IOWR('d', 0x2d, struct drm_prime_handle)
#define DRM_IOCTL_NVDLA_SUBMIT       _IOWR('d', 0x40, struct nvdla_submit_args)
#define DRM_IOCTL_NVDLA_GEM_CREATE   _IOWR('d', 0x41, struct nvdla_gem_create_args)
#define DRM_IOCTL_NVDLA_GEM_DESTROY  _IOWR('d', 0x43, struct nvdla_gem_destroy_args)
#define DMA_BUF_IOCTL_SYNC           _IOW('b', 0, struct dma_buf_sync)

enum { DMA_BUF_SYNC_START = 0, DMA_BUF_SYNC_READ = 1, DMA_BUF_SYNC_WRITE = 2, DMA_BUF_SYNC_END = 4 };

/* Descriptors. Every `address` and `*_index` of a buffer is a position in the task's address list; -1 is none. */

enum { DLA_OP_PDP = 3, DLA_OP_NUM = 6 };
enum { POOL_MODE_MAX = 1 };

struct dla_network_desc {
	int16_t operation_desc_index, surface_desc_index, dependency_graph_index;
	int16_t lut_data_index, roi_array_index, surface_index, stat_list_index, reserved1;
	int16_t op_head[DLA_OP_NUM]; /* the first operation of each processor */
	uint16_t num_rois, num_operations, num_luts, num_addresses;
	int16_t input_layer;
	uint8_t dynamic_roi, reserved0;
};

struct dla_consumer { int16_t index; uint8_t event, res; };

struct dla_common_op_desc {
	int16_t index;
	int8_t roi_index;
	uint8_t op_type, dependency_count, reserved0[3];
	struct dla_consumer consumers[DLA_OP_NUM], fused_parent;
};

struct dla_data_cube {
	uint16_t type;
	int16_t address;
	uint32_t offset, size;
	uint16_t width, height, channel, reserved0;
	uint32_t line_stride, surf_stride, plane_stride;
};

struct dla_pdp_op_desc {
	uint16_t partial_widths[6];
	uint8_t split_num, pool_mode;
	uint8_t pool_width, pool_height; /* less one */
	uint8_t stride_x, stride_y, pad_left, pad_right, pad_top, pad_bottom, precision, reserved0;
	int32_t padding_value[7];
};

/* The lists have elements of one size, whatever the processor. */
union dla_operation_container { struct dla_pdp_op_desc pdp_op; uint8_t size[116]; };
union dla_surface_container { struct { struct dla_data_cube src_data, dst_data; } pdp_surface; uint8_t size[644]; };

#endif
