"""Whether this process has moved an arm: after that, no error may exit with status 2."""

import threading

begun = threading.Event()
