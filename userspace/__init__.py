"""What a program does: client libraries that use only system calls."""
