/* The vendor's loader needs segments that rise in address and are not empty, and an image on a 2 MiB boundary. */
ENTRY(ecl_start)

MEMORY
{
    XYRAM : ORIGIN = 0x02E00000, LENGTH = 512K
    PRAM : ORIGIN = 0x02F00000, LENGTH = 512K
    IMAGE : ORIGIN = 0x20000000, LENGTH = 2048M
}

SECTIONS
{
    .xyram : { *(.xyram .xyram.*) } > XYRAM
    .pram : { *(.pram .pram.*) } > PRAM

    .text : {
        KEEP(*(.ecl_magic))
        LONG(ecl_text_end - ORIGIN(IMAGE))
        LONG(SIZEOF(.pram))
        *(.text .text.*)
        ecl_text_end = .;
        *(.rodata .rodata.* .srodata .srodata.*)
    } > IMAGE

    .data : ALIGN(0x1000) {
        ecl_constructors = .;
        KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*)))
        KEEP(*(.init_array))
        ecl_constructors_end = .;
        LONG(0) /* keeps the section, and so its alignment, when there is no data */
        *(.data .data.* .sdata .sdata.*)
    } > IMAGE
    .bss : {
        ecl_bss = .;
        *(.sbss .sbss.* .bss .bss.* COMMON)
        ecl_bss_end = .;
    } > IMAGE
    /DISCARD/ : { *(.eh_frame .note .note.* .riscv.attributes) }
}
