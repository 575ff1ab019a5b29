/* For the static library: a section for each function would be a third of its size. */
SECTIONS {
  .text 0 : { *(.text .text.*) }
  .rodata 0 : { *(.rodata .rodata.*) }
  .data.rel.ro 0 : { *(.data.rel.ro .data.rel.ro.*) }
  .data 0 : { *(.data .data.*) }
  .bss 0 : { *(.bss .bss.*) }
  .gcc_except_table 0 : { *(.gcc_except_table .gcc_except_table.*) }
  /* Nothing refers to these, but without them a panic could not be caught. */
  .eh_frame 0 : { KEEP(*(.eh_frame)) }
}
