// A sentence or two for the learner, by the name of a call or function, or else by the kind of step.

const MEANINGS = new Map(Object.entries({
  "NVDLA_GEM_CREATE": "The driver allocates a buffer, and gives the program a handle: a small number that means something only to this open file.",
  "NVDLA_GEM_MMAP": "The program asks for the offset at which it can mmap a buffer through the node. The offset is a name, not an address.",
  "NVDLA_GEM_DESTROY": "The program gives up a handle. The buffer lives on while an fd or a mapping refers to it.",
  "NVDLA_SUBMIT": "The program hands over a list of dma-buf fds. Entry 0 holds the network descriptor, which names everything else by its place in the list. The call returns when the task is done.",
  "PRIME_HANDLE_TO_FD": "The buffer is exported as a dma-buf: a file, which other processes and drivers can use.",
  "PRIME_FD_TO_HANDLE": "A dma-buf is imported, and gets a handle in this open file.",
  "DMA_BUF_IOCTL_SYNC": "The program brackets its own access to a mapping, so that the kernel can wait for devices and keep the CPU's cache coherent.",
  "dma_buf_vmap()": "Maps a buffer into the kernel, so that the driver can read it with the CPU.",
  "dma_buf_map_attachment()": "Gives the bus address at which one device finds the buffer.",
  "dla_isr_handler()": "Reads the interrupt status, notes each bit as an event of a register group, and clears the bits.",
  "dla_process_events()": "Handles what the interrupt handler noted: completes operations, and starts those that waited for them.",
  "dla_dequeue_operation()": "Gives the processor's next operations to whichever of its two register groups are free.",
  "copy_from_user()": "The kernel never follows a program's pointer directly. It copies, and a bad pointer becomes EFAULT.",
}));

const KIND_MEANINGS = new Map(Object.entries({
  program: "The driver has written the operation into a register group. Each processor has two, so one can be filled while the other runs.",
  enable: "Everything that the operation depends on has happened, so the driver sets D_OP_ENABLE in each of its units.",
  hardware: "Every unit of the chain is enabled, so the hardware works. It knows only registers and bus addresses.",
  dma_read: "The hardware fetches from memory by itself, at a bus address that the driver wrote into a register.",
  dma_write: "The hardware stores its result by itself, at a bus address that the driver wrote into a register.",
  irq: "The hardware sets a status bit for each unit that is done, with the number of its register group, and raises its line.",
  refcount: "An object is freed when its last reference is put.",
  fence: "A fence stands for work on a buffer. Whoever needs the buffer next waits for it to signal.",
}));
