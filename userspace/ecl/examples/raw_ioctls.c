/* Run the kernel `scale` with no library: load the ELF, make a job, enqueue, poll.
 *
 *     cc -o raw_ioctls raw_ioctls.c && fakedev run --device elcore50 -- ./raw_ioctls kernels.elf
 */
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "elcore50.h"

enum { COUNT = 16, STACK_SIZE = 2 << 20, STACK_ADDRESS = 0x40000000 };

static int core;
static const char *elf;

#define REQUEST(request, argument) (ioctl(core, request, argument) ? err(1, #request) : (void)0)

static void *pages(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

/* Pin memory as a dma-buf, and attach that to the DSP. The mapper keeps the dma-buf. */
static int mapper_of(void *memory, size_t size)
{
    struct elcore50_buf buf = {.p = (uintptr_t)memory, .size = size};

    REQUEST(CREATE_BUFFER, &buf);
    REQUEST(CREATE_MAPPER, &buf);
    close(buf.dmabuf_fd);
    return buf.mapper_fd;
}

static uint32_t address_of(const char *function)
{
    const Elf32_Ehdr *header = (const void *)elf;
    const Elf32_Shdr *sections = (const void *)(elf + header->e_shoff);

    for (const Elf32_Shdr *table = sections; table < sections + header->e_shnum; table++) {
        const Elf32_Sym *symbols = (const void *)(elf + table->sh_offset);
        for (size_t i = 0; table->sh_type == SHT_SYMTAB && i < table->sh_size / sizeof *symbols; i++)
            if (!strcmp(elf + sections[table->sh_link].sh_offset + symbols[i].st_name, function))
                return symbols[i].st_value;
    }
    errx(1, "the program has no %s", function);
}

/* The driver never sees the ELF, only blocks of memory. Those of `fakedev ecl-build` start on page boundaries. */
static int create_job(void)
{
    const Elf32_Ehdr *header = (const void *)elf;
    const Elf32_Phdr *segments = (const void *)(elf + header->e_phoff);
    struct elcore50_job job = {0};

    for (const Elf32_Phdr *each = segments; each < segments + header->e_phnum; each++) {
        if (each->p_type == PT_LOAD && each->p_memsz) {
            void *block = memcpy(pages(each->p_memsz), elf + each->p_offset, each->p_filesz);
            job.sections[job.count++] =
                (struct elcore50_section){1, mapper_of(block, each->p_memsz), each->p_memsz, each->p_vaddr};
        }
    }
    int stack = mapper_of(pages(STACK_SIZE), STACK_SIZE);
#ifdef ABI_2022
    job.stack_fd = stack;
#else
    job.sections[job.count++] = (struct elcore50_section){1, stack, STACK_SIZE, STACK_ADDRESS};
    job.stack_top = STACK_ADDRESS + STACK_SIZE;
#endif
    REQUEST(CREATE_JOB, &job);
    for (uint32_t i = 0; i < job.count; i++)
        close(job.sections[i].mapper_fd);
#ifdef ABI_2022
    close(stack);
#endif
    return job.job_fd;
}

static void run(struct elcore50_instance *instance)
{
    instance->launcher = address_of("_elcore_job_launcher");
    REQUEST(ENQUEUE_JOB, instance);

    struct elcore50_status status = {.instance_fd = instance->instance_fd};
    if (poll(&(struct pollfd){.fd = instance->instance_fd, .events = POLLIN}, 1, -1) < 0)
        err(1, "poll");
    REQUEST(GET_JOB_STATUS, &status);
    if (status.state != STATE_DONE || status.error)
        errx(1, "%s failed", instance->name);
    close(instance->instance_fd);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: raw_ioctls KERNELS.elf");
    int file = open(argv[1], O_RDONLY);
    if (file < 0 || (elf = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0)) == MAP_FAILED)
        err(1, "%s", argv[1]);
    if (memcmp(elf, ELFMAG, SELFMAG))
        errx(1, "%s is not an ELF file", argv[1]);
    if ((core = open("/dev/elcore0", O_RDWR)) < 0)
        err(1, "/dev/elcore0");

    int job = create_job();
    run(&(struct elcore50_instance){
        .job_fd = job, .entry = ((const Elf32_Ehdr *)elf)->e_entry, .name = "_elcore_job_launcher"});

    float *data = pages(COUNT * sizeof *data), factor = 2.5f;
    size_t count = COUNT;
    for (int i = 0; i < COUNT; i++)
        data[i] = i;
    int mapper = mapper_of(data, COUNT * sizeof *data);
    run(&(struct elcore50_instance){
        .job_fd = job,
        .entry = address_of("_scale"),
        .name = "_scale",
        .argc = 3,
        .args = {{.type = ARG_GLOBAL, .fd_or_size = mapper},
                 {.type = ARG_VALUE, .fd_or_size = sizeof count, .p = (uintptr_t)&count},
                 {.type = ARG_VALUE, .fd_or_size = sizeof factor, .p = (uintptr_t)&factor}}});

    struct elcore50_sync sync = {.mapper_fd = mapper, .size = COUNT * sizeof *data, .direction = SYNC_TO_CPU};
    REQUEST(SYNC_BUFFER, &sync);
    for (int i = 0; i < COUNT; i++)
        printf("%g%c", data[i], i + 1 < COUNT ? ' ' : '\n');
    close(mapper);
    close(job);
    close(core);
    return 0;
}
