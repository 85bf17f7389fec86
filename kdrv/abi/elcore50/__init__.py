"""ELVEES ELcore-50: the driver's ioctls, the DSP's address map and system calls, and our stand-in conventions."""
