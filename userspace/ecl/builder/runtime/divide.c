/* The 64-bit arithmetic that libgcc has. Debian's clang comes without such a library for RISC-V. */
#include <stdint.h>

uint64_t __udivdi3(uint64_t dividend, uint64_t divisor)
{
    uint64_t quotient = 0, rest = 0;

    for (int bit = 0; bit < 64; bit++, dividend <<= 1) {
        int carry = rest >> 63;
        rest = rest << 1 | dividend >> 63;
        quotient <<= 1;
        if (carry || rest >= divisor) {
            rest -= divisor;
            quotient |= 1;
        }
    }
    return quotient;
}

static uint64_t magnitude(int64_t value) { return value < 0 ? -(uint64_t)value : (uint64_t)value; }

int64_t __divdi3(int64_t dividend, int64_t divisor)
{
    uint64_t quotient = __udivdi3(magnitude(dividend), magnitude(divisor));

    return (dividend < 0) != (divisor < 0) ? -quotient : quotient;
}

uint64_t __umoddi3(uint64_t dividend, uint64_t divisor) { return dividend - __udivdi3(dividend, divisor) * divisor; }
int64_t __moddi3(int64_t dividend, int64_t divisor) { return dividend - __divdi3(dividend, divisor) * divisor; }
double __floatundidf(uint64_t value) { return (uint32_t)(value >> 32) * 0x1p32 + (uint32_t)value; }
double __floatdidf(int64_t value) { return (int32_t)(value >> 32) * 0x1p32 + (uint32_t)value; }
