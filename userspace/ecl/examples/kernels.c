/* The examples' kernels in C. kernels.py has the same in Python. */
#include <elcore.h>

void nothing(void) {}

void scale(float *data, size_t count, float factor)
{
    for (size_t i = 0; i < count; i++)
        data[i] *= factor;
}

void square(float *output, const float *input, size_t count)
{
    for (size_t i = 0; i < count; i++)
        output[i] = input[i] * input[i];
}

struct part {
    const uint32_t *values;
    size_t count;
    uint64_t *result;
};

static void add_up(void *argument)
{
    const struct part *part = argument;
    uint64_t sum = 0;

    for (size_t i = 0; i < part->count; i++)
        sum += part->values[i];
    part->result[0] = sum;
    part->result[1] = ecl_core_index();
}

/* `results` gets a row for each core: a partial sum, and who made it. The total follows. */
void parallel_sum(const uint32_t *values, size_t count, uint64_t *results)
{
    size_t cores = ecl_core_count(), share = count / cores;

    for (size_t i = 1; i < cores; i++) {
        struct part part = {values + (i - 1) * share, share, results + 2 * i};
        ecl_spawn(add_up, &part, sizeof part);
    }
    add_up(&(struct part){values + (cores - 1) * share, count - (cores - 1) * share, results});
    ecl_sync();
    results[2 * cores] = 0;
    for (size_t i = 0; i < cores; i++)
        results[2 * cores] += results[2 * i];
}

/* Copy bytes within a buffer that the core cannot address, reversing them in local memory on the way. */
void reverse_far(uint64_t buffer, uint64_t from, uint64_t to, size_t count, uint8_t *local)
{
    ecl_vdma_read(local, buffer + from, count);
    for (size_t i = 0; i < count / 2; i++) {
        uint8_t byte = local[i];
        local[i] = local[count - 1 - i];
        local[count - 1 - i] = byte;
    }
    ecl_vdma_write(buffer + to, local, count);
}

/* In place: a square of grey pixels becomes NVDLA's input, with values from 0 to 127, one in each atom. */
void preprocess(uint8_t *buffer, size_t side, size_t atom, size_t line_stride, uint8_t *local)
{
    memcpy(local, buffer, side * side);
    memset(buffer, 0, side * line_stride);
    for (size_t y = 0; y < side; y++)
        for (size_t x = 0; x < side; x++)
            buffer[y * line_stride + x * atom] = local[y * side + x] / 2;
}
