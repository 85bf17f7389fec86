"""The device node: the transport that lets an unmodified program reach the kernel through /dev.

    launcher    signals, exit status and the fd broker; no driver state, no /dev/fuse fd
     |- CMD     its system calls go to FUSE, or through seccomp to the broker
     '- server  a trio loop with the tap, pyfuse3 and the drivers; workers for whatever may wait on that loop
         '- guardian  forces the unmount when the server dies

Only the server process imports trio and pyfuse3. Its code is in `fakedev.node.server`.
"""
