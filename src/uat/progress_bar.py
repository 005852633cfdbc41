"""tqdm, for one process."""

import threading

from tqdm import tqdm


class Bar(tqdm):  # type: ignore[type-arg]
    pass


# tqdm's own lock is for several processes. It starts one more to clean up, which complains if SIGHUP ends it.
Bar.set_lock(threading.RLock())
