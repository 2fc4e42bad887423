"""The store: its repositories around one writer."""

from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, async_sessionmaker

from roundtable_store.archive import Archive
from roundtable_store.batches import Batches
from roundtable_store.deferred import Collectors, DeferredCalls
from roundtable_store.errors import StoreError
from roundtable_store.events import Events
from roundtable_store.journal import Journal
from roundtable_store.keys import Keys
from roundtable_store.outbox import Outbox
from roundtable_store.participants import Participants
from roundtable_store.pauses import Pauses
from roundtable_store.queue import Queue
from roundtable_store.repository import Reader
from roundtable_store.reviews import Reviews
from roundtable_store.runs import Runs
from roundtable_store.sessions import Sessions
from roundtable_store.sheets import Sheets
from roundtable_store.texts import Documents, Snapshots
from roundtable_store.uploads import Uploads
from roundtable_store.writer import Clock, Writer


class Store:
    """`sessions` and `participants` are public. The rest serves Roundtable's runtime, and may change."""

    def __init__(self, engine: AsyncEngine) -> None:
        self.engine = engine
        self.clock = Clock()
        self.reader = Reader(engine)
        self.writer = Writer(engine, self.clock)
        self.sessions = Sessions(self.reader, self.writer)
        self.participants = Participants(self.reader, self.writer)
        self.snapshots = Snapshots(self.reader, self.writer)
        self.documents = Documents(self.reader, self.writer)
        self.batches = Batches(self.reader, self.writer)
        self.reviews = Reviews(self.reader, self.writer)
        self.archive = Archive(self.reader, self.writer)
        self.runs = Runs(self.reader, self.writer)
        self.queue = Queue(self.reader, self.writer)
        self.keys = Keys(self.reader, self.writer)
        self.sheets = Sheets(self.reader, self.writer)
        self.uploads = Uploads(self.reader, self.writer)
        self.journal = Journal(self.reader, self.writer)
        self.pauses = Pauses(self.reader, self.writer)
        self.events = Events(self.reader, self.writer)
        self.deferred = DeferredCalls(self.reader, self.writer)
        self.collectors = Collectors(self.reader, self.writer)
        self.outbox = Outbox(self.reader, self.writer)


def make_store(session_factory: async_sessionmaker[AsyncSession]) -> Store:
    """A store on your own engine. It holds no task and no connection while idle, so it needs no closing."""
    engine = session_factory.kw.get("bind")
    if not isinstance(engine, AsyncEngine):
        raise StoreError("make_store needs an async_sessionmaker bound to an AsyncEngine.", "invalid_input")
    return Store(engine)
