/* A little of the C library. Every function is weak, so a program may bring its own. */
#include "elcore.h"

#define WEAK __attribute__((weak))

enum { GETTIMEOFDAY = 1, WRITE, READ, OPEN, CLOSE, FSTAT, LSEEK, ISATTY, CHDIR, STAT, TIMES, LINK, UNLINK };

WEAK int errno;

static long call(int number, long first, long second, long third)
{
    long result = ecl_syscall(number, first, second, third);

    if (result >= 0)
        return result;
    errno = -result;
    return -1;
}

WEAK int close(int fd) { return call(CLOSE, fd, 0, 0); }
WEAK ssize_t read(int fd, void *buffer, size_t size) { return call(READ, fd, (long)buffer, size); }
WEAK ssize_t write(int fd, const void *buffer, size_t size) { return call(WRITE, fd, (long)buffer, size); }
WEAK off_t lseek(int fd, off_t offset, int whence) { return call(LSEEK, fd, offset, whence); }
WEAK int fstat(int fd, struct stat *status) { return call(FSTAT, fd, (long)status, 0); }
WEAK int stat(const char *path, struct stat *status) { return call(STAT, (long)path, (long)status, 0); }
WEAK int isatty(int fd) { return call(ISATTY, fd, 0, 0); }
WEAK int chdir(const char *path) { return call(CHDIR, (long)path, 0, 0); }
WEAK int link(const char *existing, const char *name) { return call(LINK, (long)existing, (long)name, 0); }
WEAK int unlink(const char *path) { return call(UNLINK, (long)path, 0, 0); }
WEAK int gettimeofday(struct timeval *now, void *zone) { return call(GETTIMEOFDAY, (long)now, (long)zone, 0); }
WEAK long times(struct tms *used) { return call(TIMES, (long)used, 0, 0); }
WEAK void abort(void) { exit(134); }

/* What C++ calls by itself. No code runs when a program is unloaded, so static objects are never destroyed. */
WEAK void *__dso_handle;
WEAK int __cxa_atexit(void (*destroy)(void *), void *object, void *owner) { return 0; }
WEAK void __cxa_pure_virtual(void) { abort(); }
/* A virtual destructor refers to operator delete, with or without a size. With no `new`, nothing may reach it. */
WEAK void _ZdlPv(void *object) { abort(); }
WEAK void _ZdlPvj(void *object, size_t size) { abort(); }

WEAK int open(const char *path, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);
    int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    return call(OPEN, (long)path, flags, mode);
}

typedef uint32_t __attribute__((may_alias)) word;

WEAK void *memcpy(void *destination, const void *source, size_t size)
{
    char *to = destination;
    const char *from = source;

    for (; size >= 4 && ((uintptr_t)to | (uintptr_t)from) % 4 == 0; size -= 4, to += 4, from += 4)
        *(word *)to = *(const word *)from;
    while (size--)
        *to++ = *from++;
    return destination;
}

WEAK void *memmove(void *destination, const void *source, size_t size)
{
    char *to = destination;
    const char *from = source;

    if (to > from)
        while (size--)
            to[size] = from[size];
    else
        while (size--)
            *to++ = *from++;
    return destination;
}

WEAK void *memset(void *destination, int byte, size_t size)
{
    char *to = destination;

    while (size) {
        size_t step = size >= 4 && (uintptr_t)to % 4 == 0 ? 4 : 1;
        if (step == 4)
            *(word *)to = (uint8_t)byte * 0x01010101u;
        else
            *to = byte;
        to += step;
        size -= step;
    }
    return destination;
}

WEAK int memcmp(const void *one, const void *other, size_t size)
{
    for (const unsigned char *a = one, *b = other; size--; a++, b++)
        if (*a != *b)
            return *a - *b;
    return 0;
}

WEAK size_t strlen(const char *text)
{
    size_t length = 0;

    while (text[length])
        length++;
    return length;
}

WEAK int strcmp(const char *one, const char *other) { return memcmp(one, other, strlen(one) + 1); }

struct output {
    int fd, used, total;
    char text[256];
};

static void flush(struct output *out)
{
    if (out->used)
        write(out->fd, out->text, out->used);
    out->used = 0;
}

static void put(struct output *out, char letter, int count)
{
    for (; count > 0; count--, out->total++) {
        if (out->used == sizeof out->text)
            flush(out);
        out->text[out->used++] = letter;
    }
}

/* These write backwards from `end`, and give the start. */
static char *digits(char *end, uint64_t value, unsigned base, int at_least, char ten)
{
    for (; value || at_least > 0; value /= base, at_least--)
        *--end = value % base + (value % base < 10 ? '0' : ten - 10);
    return end;
}

static char *decimal(char *end, double value, int precision)
{
    double scale = 1;
    int zeros = 0;

    if (value - value != 0)
        return memcpy(end - 3, value == value ? "inf" : "nan", 3);
    for (int i = 0; i < precision; i++)
        scale *= 10;
    for (value += 0.5 / scale; value >= 1e18; value /= 10)
        zeros++;
    uint32_t high = value / 0x1p32, low = value - high * 0x1p32;
    double fraction = zeros ? 0 : value - high * 0x1p32 - low;
    if (precision) {
        end = digits(end, (uint32_t)(fraction * scale), 10, precision, 0);
        *--end = '.';
    }
    return digits(digits(end, 0, 10, zeros, 0), (uint64_t)high << 32 | low, 10, 1, 0);
}

struct format {
    int left, zero, width, precision, longs;
};

static const char *parse(const char *text, struct format *format)
{
    *format = (struct format){.precision = 6};
    for (; *text == '-' || *text == '0'; text++)
        *(*text == '-' ? &format->left : &format->zero) = 1;
    for (; *text >= '0' && *text <= '9'; text++)
        format->width = format->width * 10 + *text - '0';
    if (*text == '.')
        for (format->precision = 0, text++; *text >= '0' && *text <= '9'; text++)
            format->precision = format->precision * 10 + *text - '0';
    for (; *text == 'l' || *text == 'h' || *text == 'z'; text++)
        format->longs += *text == 'l';
    return text;
}

static void convert(struct output *out, char kind, const struct format *format, va_list *rest)
{
    char room[336], *end = room + sizeof room;
    const char *start = end - 1;
    int negative = 0;

    if (kind == 's') {
        start = va_arg(*rest, const char *);
        end = (char *)start + strlen(start);
    } else if (kind == 'd' || kind == 'i') {
        int64_t value = format->longs > 1 ? va_arg(*rest, int64_t) : va_arg(*rest, int);
        negative = value < 0;
        start = digits(end, negative ? -(uint64_t)value : (uint64_t)value, 10, 1, 0);
    } else if (kind == 'u' || kind == 'x' || kind == 'X' || kind == 'p') {
        uint64_t value = format->longs > 1 ? va_arg(*rest, uint64_t) : va_arg(*rest, unsigned);
        start = digits(end, value, kind == 'u' ? 10 : 16, 1, kind == 'X' ? 'A' : 'a');
        if (kind == 'p')
            start = memcpy((char *)start - 2, "0x", 2);
    } else if (kind == 'f') {
        double value = va_arg(*rest, double);
        negative = value < 0;
        start = decimal(end, fabs(value), format->precision < 9 ? format->precision : 9);
    } else {
        end[-1] = kind == 'c' ? va_arg(*rest, int) : kind;
    }
    int padding = format->width - negative - (end - start);
    put(out, ' ', format->left || format->zero ? 0 : padding);
    put(out, '-', negative);
    put(out, '0', format->zero && !format->left ? padding : 0);
    while (start < end)
        put(out, *start++, 1);
    put(out, ' ', format->left ? padding : 0);
}

static int print(int fd, const char *text, va_list *rest)
{
    struct output out;
    struct format format;

    out.fd = fd;
    out.used = out.total = 0;
    for (; *text; text++) {
        if (*text != '%')
            put(&out, *text, 1);
        else if (*(text = parse(text + 1, &format)))
            convert(&out, *text, &format, rest);
        else
            break;
    }
    flush(&out);
    return out.total;
}

WEAK int dprintf(int fd, const char *format, ...)
{
    va_list rest;

    va_start(rest, format);
    int total = print(fd, format, &rest);
    va_end(rest);
    return total;
}

WEAK int printf(const char *format, ...)
{
    va_list rest;

    va_start(rest, format);
    int total = print(1, format, &rest);
    va_end(rest);
    return total;
}

WEAK int puts(const char *text) { return dprintf(1, "%s\n", text); }
