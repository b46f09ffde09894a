"""A lock for work that is put off until a call first needs it, such as an optional import.

A child that was forked during an import would wait for that import for ever, so a fork first waits
for this lock.
"""

import os
import sys
from _thread import RLock

fork_lock = RLock()
if sys.platform != "win32":
    os.register_at_fork(
        before=fork_lock.acquire,
        after_in_parent=fork_lock.release,
        after_in_child=fork_lock.release,
    )
