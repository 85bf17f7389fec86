/*
 * Makes six buffers, and deals with the failure of each in another way. With SLOPPY_FIXED set, it always cleans up.
 * An argument names a file for the answer, which otherwise goes to standard output.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "nvdla.h"

enum { GIVES_UP, RETRIES, CRASHES, WAITS, LEAKS, CARRIES_ON, BUFFERS };

static uint32_t create(int node)
{
	struct nvdla_gem_create_args args = { .size = 4096 };

	return ioctl(node, DRM_IOCTL_NVDLA_GEM_CREATE, &args) ? 0 : args.handle;
}

int main(int argc, char **argv)
{
	struct nvdla_gem_destroy_args made[BUFFERS];
	int node = open("/dev/dri/renderD128", O_RDWR), count = 0, status = 0;

	printf("process %d <b>&amp; \033[31m\xff]]>\n", getpid());
	for (int step = 0; step < BUFFERS && !status; step++) {
		if ((made[count].handle = create(node))) {
			count++;
			continue;
		}
		switch (getenv("SLOPPY_FIXED") ? GIVES_UP : step) {
		case GIVES_UP:
			status = 3;
			break;
		case RETRIES:
			made[count++].handle = create(node);
			break;
		case CRASHES:
			abort();
		case WAITS:
			signal(SIGTERM, SIG_IGN);
			for (;;)
				pause();
		case LEAKS:
			return 3;
		}
	}
	if (!status)
		fprintf(argc > 1 ? fopen(argv[1], "w") : stdout, "%d buffers\n", count);
	while (count)
		ioctl(node, DRM_IOCTL_NVDLA_GEM_DESTROY, &made[--count]);
	return status;
}
