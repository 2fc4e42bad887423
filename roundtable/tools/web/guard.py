"""Which addresses a URL from outside may lead to."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from roundtable.tools.protocol import ToolError

IpAddress = IPv4Address | IPv6Address

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Not public, though `is_global` says so in some or all versions of Python.
_SPECIAL = (
    ip_network("168.63.129.16/32"),  # Azure's host agent.
    ip_network("192.0.0.0/24"),  # Protocol assignments.
    ip_network("192.88.99.0/24"),  # 6to4 relays.
    ip_network("224.0.0.0/4"),  # Multicast.
    ip_network("3fff::/20"),  # Documentation.
)


class PrivateAddressError(ToolError):
    pass


def is_public(address: IpAddress) -> bool:
    if isinstance(address, IPv6Address):
        if (inner := _carried(address)) is not None:
            return is_public(inner)
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not any(address in network for network in _SPECIAL)


def permits(host: str, address: IpAddress, allow_hosts: Sequence[str]) -> bool:
    """Whether `host` may be reached at `address`, which is one that it resolves to."""
    return is_public(address) or any(_allows(entry, host, address) for entry in allow_hosts)


async def checked_addresses(host: str, allow_hosts: Sequence[str]) -> list[IpAddress]:
    """The addresses of `host`, if all are permitted. Connect to these: a second look-up may give others."""
    literal = _numeric(host)
    addresses = [literal] if literal is not None else await resolve(host)
    if not all(permits(host, address, allow_hosts) for address in addresses):
        raise PrivateAddressError(
            f"Refused: {host} is a private or local address. Only allow_hosts in the table's [web] permits one."
        )
    return addresses


async def resolve(host: str) -> list[IpAddress]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ToolError(f"The host {host} was not found.") from None
    return list(dict.fromkeys(ip_address(address[0]) for *_, address in found))


def _carried(address: IPv6Address) -> IPv4Address | None:
    """The IPv4 address at which traffic for this one ends up."""
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour


def _numeric(host: str) -> IpAddress | None:
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host.removesuffix(".")))  # Such as 127.1 and 0x7f000001.
    return None


def _allows(entry: str, host: str, address: IpAddress) -> bool:
    try:
        network = ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return _canonical(entry) == _canonical(host)
    mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
    return (mapped or address) in network


def _canonical(name: str) -> str:
    with suppress(UnicodeError):
        name = name.encode("idna").decode()
    return name.lower().removesuffix(".")
