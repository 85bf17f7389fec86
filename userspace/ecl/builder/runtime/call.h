/* How a kernel finds its arguments. The numbers are those of kdrv/abi/elcore50/standin.py. */
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define REGISTERS 0x02800000

/* R0 to R3 and the stack pointer, as they were when the run began. */
struct call {
    uint64_t slots[4];
    char *stack;
};
#define CALL ((struct call *)(REGISTERS + 0x200))

/* Stands for any parameter of 5 to 8 bytes that is not aligned to 8. */
struct two_words {
    uint32_t low, high;
};
