"""The process that runs the kernel and answers FUSE.

One rule governs it: the event loop never does anything that may wait for the event loop. Touching a client's memory,
invalidating pages and opening our own files all may, so they run in workers.
"""
