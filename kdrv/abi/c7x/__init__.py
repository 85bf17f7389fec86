"""TI's C7x DSP: stream templates, and the messages that its firmware answers."""
