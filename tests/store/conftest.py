import pytest
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

from roundtable_store import Base, make_store
from tests.support.databases import async_url


@pytest.fixture
async def store(db):
    """A store made as an embedder makes it: on a plain engine of their own."""
    engine = create_async_engine(async_url(db))
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    yield make_store(async_sessionmaker(engine, expire_on_commit=False))
    await engine.dispose()
