/* Times system calls on an NVDLA node. Usage: client WORK NUMBER. Prints seconds, as one number. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <libdrm/drm.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

struct gem_args { uint32_t handle, flags; uint64_t number; };
struct mem_handle { uint32_t fd, reserved; uint64_t offset; };
struct submit_task { uint32_t num_addresses, timeout; uint64_t address_list; };
struct submit_args { uint64_t tasks; uint16_t num_tasks, flags; uint32_t version; };
struct buffer { uint32_t handle; int fd; char *bytes; size_t size; };

#define SUBMIT     DRM_IOWR(DRM_COMMAND_BASE + 0, struct submit_args)
#define GEM_CREATE DRM_IOWR(DRM_COMMAND_BASE + 1, struct gem_args)
#define GEM_MMAP   DRM_IOWR(DRM_COMMAND_BASE + 2, struct gem_args)
#define CHECK(ok)  do { if (!(ok)) { perror(#ok); exit(1); } } while (0)

static int node;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

static int ascending(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static double median(double (*work)(long), long argument, long times) {
    double *seconds = calloc(times, sizeof *seconds);
    for (long i = 0; i < times; i++) seconds[i] = work(argument);
    qsort(seconds, times, sizeof *seconds, ascending);
    return seconds[times / 2];
}

static struct buffer create(size_t size) {
    struct gem_args object = {.number = size};
    CHECK(!ioctl(node, GEM_CREATE, &object));
    struct drm_prime_handle prime = {.handle = object.handle};
    CHECK(!ioctl(node, DRM_IOCTL_PRIME_HANDLE_TO_FD, &prime));
    CHECK(!ioctl(node, GEM_MMAP, &object));
    char *bytes = mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, node, object.number);
    CHECK(bytes != MAP_FAILED);
    return (struct buffer){object.handle, prime.fd, bytes, size};
}

static void destroy(struct buffer buffer) {
    CHECK(!munmap(buffer.bytes, buffer.size) && !close(buffer.fd));
    CHECK(!ioctl(node, DRM_IOCTL_GEM_CLOSE, &(struct drm_gem_close){.handle = buffer.handle}));
}

/* Entry 0 is all zeros, which is a task without operations. The driver still takes every buffer in. */
static void hand_over(struct buffer *buffers, long count) {
    struct mem_handle *list = calloc(count, sizeof *list);
    for (long i = 0; i < count; i++) list[i].fd = buffers[i].fd;
    struct submit_task task = {.num_addresses = count, .address_list = (uintptr_t)list};
    struct submit_args args = {.tasks = (uintptr_t)&task, .num_tasks = 1};
    CHECK(!ioctl(node, SUBMIT, &args));
    free(list);
}

static double get_cap(long unused) {
    struct drm_get_cap cap = {.capability = DRM_CAP_PRIME};
    double start = now();
    CHECK(!ioctl(node, DRM_IOCTL_GET_CAP, &cap) && cap.value == 3);
    return now() - start;
}

static double version(long unused) {
    char name[16] = "";
    struct drm_version version = {.name = name, .name_len = 5};
    double start = now();
    CHECK(!ioctl(node, DRM_IOCTL_VERSION, &version) && !strcmp(name, "nvdla"));
    return now() - start;
}

static double create_one(long size) {
    double start = now();
    struct buffer buffer = create(size);
    double seconds = now() - start;
    destroy(buffer);
    return seconds;
}

static double fill_buffer(long size) {
    struct buffer buffers[] = {create(4096), create(size)};
    double start = now();
    memset(buffers[1].bytes, 1, size);
    hand_over(buffers, 2);
    double seconds = now() - start;
    destroy(buffers[0]);
    destroy(buffers[1]);
    return seconds;
}

static double fill_memfd(long size) {
    int fd = memfd_create("bench", 0);
    CHECK(!ftruncate(fd, size));
    char *bytes = mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    double start = now();
    memset(bytes, 1, size);
    double seconds = now() - start;
    CHECK(!munmap(bytes, size) && !close(fd));
    return seconds;
}

/* The whole life of many buffers: made, written, submitted together and freed. */
static double many_buffers(long count) {
    struct buffer *buffers = calloc(count, sizeof *buffers);
    double start = now();
    for (long i = 0; i < count; i++) {
        buffers[i] = create(4096);
        buffers[i].bytes[4095] = 1;
    }
    hand_over(buffers, count);
    for (long i = 0; i < count; i++) destroy(buffers[i]);
    return now() - start;
}

/* The slowest answer, asking every millisecond for so many of them. */
static double slowest(long milliseconds) {
    double worst = 0;
    for (double end = now() + milliseconds / 1e3; now() < end; usleep(1000)) {
        double seconds = get_cap(0);
        if (seconds > worst) worst = seconds;
    }
    return worst;
}

static void pin(int nth_cpu) {
    cpu_set_t allowed, one;
    CHECK(!sched_getaffinity(0, sizeof allowed, &allowed));
    CPU_ZERO(&one);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && !nth_cpu--) CPU_SET(cpu, &one);
    CHECK(!sched_setaffinity(0, sizeof one, &one));
}

/* No fakedev here: a byte to a sleeping process and back. Every FUSE request costs at least that. */
static double round_trip(long its_cpu) {
    static int there[2], back[2];
    char byte = 0;
    if (!there[1]) {
        CHECK(!pipe(there) && !pipe(back));
        if (!fork()) {
            close(there[1]);
            pin(its_cpu);
            while (read(there[0], &byte, 1) == 1) CHECK(write(back[1], &byte, 1) == 1);
            _exit(0);
        }
        pin(0);
    }
    double start = now();
    CHECK(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
    return now() - start;
}

int main(int argc, char **argv) {
    static const struct { const char *name; double (*work)(long); long times; } works[] = {
        {"get_cap", get_cap, 5000},       {"version", version, 5000},     {"create", create_one, 500},
        {"fill_buffer", fill_buffer, 7},  {"fill_memfd", fill_memfd, 7},  {"many_buffers", many_buffers, 3},
        {"slowest", slowest, 5},          {"round_trip", round_trip, 5000},
    };
    node = open("/dev/dri/renderD128", O_RDWR);
    for (size_t i = 0; argc == 3 && i < sizeof works / sizeof *works; i++)
        if (!strcmp(argv[1], works[i].name))
            return printf("%.9f\n", median(works[i].work, atol(argv[2]), works[i].times)) < 0;
    return 2;
}
