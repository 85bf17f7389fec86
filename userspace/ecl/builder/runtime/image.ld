/* The vendor's loader needs segments that rise in address and are not empty, and an image on a 2 MiB boundary. */
ENTRY(ecl_start)

SECTIONS
{
    .xyram 0x02E00000 : { *(.xyram .xyram.*) }
    .pram 0x02F00000 : { *(.pram .pram.*) }
    ASSERT(SIZEOF(.xyram) <= 0x80000 && SIZEOF(.pram) <= 0x80000, "XYRAM and PRAM have 512 KiB each")

    .text 0x20000000 : {
        KEEP(*(.ecl_magic))
        LONG(ecl_text_end - 0x20000000)
        LONG(SIZEOF(.pram))
        *(.text .text.*)
        ecl_text_end = .;
    }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .constructors : ALIGN(4) {
        ecl_constructors = .;
        KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
        ecl_constructors_end = .;
    }

    . = ALIGN(0x1000);
    .data : { *(.data .data.* .sdata .sdata.*) }
    .bss : {
        ecl_bss = .;
        *(.sbss .sbss.* .bss .bss.* COMMON)
        ecl_bss_end = .;
    }
    /DISCARD/ : { *(.eh_frame .note .note.* .riscv.attributes) }
}
