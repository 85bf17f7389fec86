"""From a trace's events to something that a person can follow.

`world` keeps track of calls, buffers and tasks as events go by, and forgets each when it is over. Each view turns
its steps into output: `story`, `listing`, `buffers`, `operation`, `page` and `perfetto`.
"""
