"""How Linux reaches TI's C7x: remoteproc starts it and lends it dma-bufs, and rpmsg carries messages to it.

No driver knows what a message means, or that the DSP has an address generator. Those are the firmware's business.
"""
