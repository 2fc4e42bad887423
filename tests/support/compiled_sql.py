"""Lets all Roundtables in a process share their compiled SQL. Otherwise each test would compile it all again."""

import threading

from cachetools import LRUCache

from roundtable_store.dialects import ENGINE_OPTIONS


class _SharedCache:
    """SQLAlchemy's keys begin with an engine's dialect object. These begin with its class, since ours are set alike."""

    def __init__(self):
        self._compiled = LRUCache(5000)
        self._lock = threading.Lock()

    def get(self, key):
        with self._lock:
            return self._compiled.get((type(key[0]), *key[1:]))

    def __setitem__(self, key, compiled):
        with self._lock:
            self._compiled[type(key[0]), *key[1:]] = compiled


def share_compiled_sql():
    ENGINE_OPTIONS["execution_options"] = {"compiled_cache": _SharedCache()}
