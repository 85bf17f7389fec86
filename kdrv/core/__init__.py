"""Files, tasks, user memory, pages and waits."""
