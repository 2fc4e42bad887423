"""Login links, for whoever has the database and so needs no key."""

from roundtable.api import Roundtable
from roundtable.domain.access import Principal
from roundtable.runtime.serving import keys


async def login_link(rt: Roundtable, address: str, who: Principal) -> str:
    async with rt._host.open() as driver:
        return f"{address.rstrip('/')}/login?token={(await keys.create_link(driver.services.store, who)).key}"


async def is_first_start(rt: Roundtable) -> bool:
    async with rt._host.open() as driver:
        return not await keys.has_made_link(driver.services.store)
