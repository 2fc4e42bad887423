import threading

from roundtable.models import registry
from tests.support.panel import Panel


class Provider(Panel):
    """Stands in for a provider's library, which is slow to import."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.threads, self.imported, self.is_open = [], threading.Event(), False
        self.imported.set()
        monkeypatch.setattr(registry, "connect", self.connect)

    def connect(self, config):
        self.threads.append(threading.current_thread())
        self.is_open = self.imported.wait()
        return self

    async def aclose(self):
        self.is_open = False
