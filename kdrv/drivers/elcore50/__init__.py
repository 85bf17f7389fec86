"""The driver of ELVEES's ELcore-50 DSP cores.

Who holds whom: a debug fd holds its instance's file; an instance holds its job and its arguments' mappers; a job holds
its sections' mappers; a mapper holds its dma-buf. An instance also outlives its file for as long as it is on a core.
"""
