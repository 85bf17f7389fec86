/* Segments rise in address, and the image starts on a 2 MiB boundary, as the vendor's loader needs. */
ENTRY(ecl_start)

PHDRS
{
    xyram PT_LOAD;
    pram PT_LOAD;
    text PT_LOAD;
    data PT_LOAD;
}

SECTIONS
{
    .xyram 0x02E00000 : { *(.xyram .xyram.*) } :xyram
    .pram 0x02F00000 : { *(.pram .pram.*) } :pram
    ASSERT(SIZEOF(.xyram) <= 0x80000 && SIZEOF(.pram) <= 0x80000, "XYRAM and PRAM have 512 KiB each")

    .text 0x20000000 : {
        KEEP(*(.ecl_magic))
        LONG(ecl_text_end - 0x20000000)
        LONG(SIZEOF(.pram))
        *(.text .text.*)
        ecl_text_end = .;
    } :text
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } :text
    .constructors : ALIGN(4) {
        ecl_constructors = .;
        KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
        ecl_constructors_end = .;
    } :text

    . = ALIGN(0x1000);
    .data : { *(.data .data.* .sdata .sdata.*) } :data
    .bss : {
        ecl_bss = .;
        *(.sbss .sbss.* .bss .bss.* COMMON)
        ecl_bss_end = .;
    } :data
    /DISCARD/ : { *(.eh_frame .note .note.* .riscv.attributes) }
}
