"""Locks that a forked worker does not inherit in a locked state."""

import os
import threading


def fork_safe_lock() -> "threading.RLock":
    """A fork waits until no other thread holds it, since the child would get that work half done.

    A fork takes the newest lock first, so a lock that is held around another must be made after it.
    """
    lock = threading.RLock()
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


host_stream = fork_safe_lock()
"""Orders launches and copies in host memory as if on one stream, whichever threads they come from."""
