/* The part of the elcore50 driver's ABI that raw_ioctls.c needs. Define ABI_2022 for the driver of that year. */
#include <stdint.h>
#include <sys/ioctl.h>

enum { ARG_GLOBAL, ARG_UNCACHED, ARG_LOCAL, ARG_VALUE, ARG_DMA };
enum { STATE_QUEUED, STATE_RUNNING, STATE_STOPPED, STATE_SYSCALL, STATE_DONE };
enum { SYNC_TO_CPU, SYNC_TO_DEVICE };

struct elcore50_buf {
    int dmabuf_fd, mapper_fd, type;
    uint64_t p, size;
};

struct elcore50_sync {
    int mapper_fd;
    uint64_t offset, size;
    int direction;
};

struct elcore50_section {
    int type, mapper_fd;
    uint32_t size, address;
};

struct elcore50_job {
    uint32_t count;
#ifndef ABI_2022
    uint32_t stack_top;
#endif
    struct elcore50_section sections[64];
    int hugepages;
#ifdef ABI_2022
    int stack_fd;
#endif
    int job_fd;
};

struct elcore50_arg {
    int type, padding;
    uint32_t fd_or_size;
    uint64_t p;
};

struct elcore50_instance {
    int job_fd;
    uint32_t argc;
    struct elcore50_arg args[32];
    uint32_t entry, launcher;
#ifndef ABI_2022
    uint32_t launcher_stop;
#endif
    char name[255];
    int debug, instance_fd;
#ifdef ABI_2022
    int debug_fd;
#endif
};

struct elcore50_status {
    int instance_fd, state, error;
};

/* The size in each number is that of a pointer, whatever the struct. */
#define ENQUEUE_JOB _IOWR('e', 1, void *)
#define GET_JOB_STATUS _IOWR('e', 2, void *)
#define CREATE_BUFFER _IOR('e', 4, void *)
#define CREATE_MAPPER _IOR('e', 5, void *)
#define SYNC_BUFFER _IOR('e', 6, void *)
#define CREATE_JOB _IOR('e', 7, void *)
