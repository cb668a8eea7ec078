"""Which addresses a model may fetch from: public ones, and those that the config allows."""

import socket
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import anyio
from aiohttp.abc import AbstractResolver, ResolveResult

from retinue_protocol.arguments import ToolError

Address = IPv4Address | IPv6Address

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Not public, though `is_global` says so in some Python versions. The last is Azure's host agent.
_SPECIAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def is_named(host: str, allowed: tuple[str, ...]) -> bool:
    """A glob such as 10.* is for addresses, and must not let in 10.example.com."""
    host = host.lower().rstrip(".")
    return any(
        fnmatchcase(host, glob.lower()) and (glob == "*" or _is_numeric(glob) == _is_numeric(host)) for glob in allowed
    )


async def look_up(host: str) -> list[str]:
    return [str(found[4][0]) for found in await anyio.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


async def checked_addresses(host: str, allowed: tuple[str, ...]) -> list[Address]:
    """All that the host resolves to. The resolver also reads spellings such as 0x7f.1, so they need no rule."""
    try:
        addresses = list(dict.fromkeys(map(ip_address, await look_up(host))))
    except (OSError, ValueError):
        raise ToolError(f"can't find the host {host}") from None
    if not is_named(host, allowed) and not all(_is_open(address, allowed) for address in addresses):
        raise ToolError(f"{host} is not a public address. The user can open it with web.allow_hosts in the config.")
    return addresses


class Pinned(AbstractResolver):
    """Gives the addresses that were checked. A second look-up could be answered differently."""

    def __init__(self, addresses: list[Address]) -> None:
        self._addresses = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        families = {4: socket.AF_INET, 6: socket.AF_INET6}
        return [
            ResolveResult(hostname=host, host=str(each), port=port, family=families[each.version], proto=0, flags=0)
            for each in self._addresses
        ]

    async def close(self) -> None:
        pass


def _is_numeric(host: str) -> bool:
    return ":" in host or not host.strip("0123456789.*?")


def _is_open(address: Address, allowed: tuple[str, ...]) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    for network in allowed:
        with suppress(ValueError):
            if address in ip_network(network, strict=False):
                return True
    routable = address.version == 4 or address in _GLOBAL_UNICAST
    return routable and address.is_global and not address.is_multicast and not any(address in n for n in _SPECIAL)
