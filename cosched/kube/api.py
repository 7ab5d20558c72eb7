"""The asyncio client: lists and watches over aiohttp, and writes in bulk over leaner connections."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from typing import Self

import aiohttp
from yarl import URL

from cosched.kube import wire
from cosched.kube.connections import Connections
from cosched.kube.credentials import Access, Credentials
from cosched.kube.errors import ApiError, Unreachable

_CONNECT_TIMEOUT = 10.0
_READ_BUFFER = 1 << 20
_BROKEN = (aiohttp.ClientError, OSError)  # TimeoutError is an OSError.


def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=_READ_BUFFER,
    )


class Api:
    """Use as `async with Api(credentials) as api`. Paths must be percent-encoded already.

    Calls raise `ApiError` or `Unreachable`. Nothing is retried but a 401, with newer credentials.
    """

    def __init__(self, credentials: Credentials, *, program: str = "cosched") -> None:
        self.credentials = credentials
        self._program = program
        self._refreshing = asyncio.Lock()
        self._connections = Connections(credentials.access, program)

    async def __aenter__(self) -> Self:
        # One for each collection. A connection's TLS buffers grow to its largest burst and never shrink,
        # so in a shared pool the watch of pods would enlarge them all, one after another.
        self._sessions: defaultdict[str, aiohttp.ClientSession] = defaultdict(_session)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._connections.close()
        for session in list(self._sessions.values()):
            await session.close()

    async def request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        content_type: str = wire.JSON,
        timeout: float = 30.0,
        fence: Callable[[], bool] = lambda: True,
    ) -> bytes:
        """The body of a successful reply. The request leaves only if `fence()` is true at that instant."""
        if self.credentials.stale():
            await self._refresh()
        for last_try in (False, True):
            access = self.credentials.access
            if self._connections.access is not access:
                self._connections.close()
                self._connections = Connections(access, self._program)
            reply = await self._connections.exchange(method, path, body or b"", content_type, timeout, fence)
            if reply.status < 300:
                return reply.body
            if reply.status != 401 or last_try or not await self._replace(access):
                break
        raise ApiError.from_reply(*reply)

    async def download(self, path: str, *, silence: float) -> bytes:
        """A reply that may be long. It may take any time, but not fall silent for `silence` seconds.

        Uncompressed, a list comes in a TLS record for each item, and costs four times as much to read.
        """
        try:
            return await (await self._open(path, silence, encoding="gzip")).read()
        except _BROKEN as error:
            raise Unreachable.at(self.credentials.access.route, error, sent=True) from error

    async def lines(self, path: str, *, silence: float) -> AsyncGenerator[bytes, None]:
        """A streamed reply, as runs of whole lines. An empty run comes first, once the stream is open."""
        try:
            reply = await self._open(path, silence)
            try:
                yield b""
                unfinished = b""
                while chunk := await reply.content.readany():
                    data = unfinished + chunk
                    end = data.rfind(b"\n") + 1
                    unfinished = data[end:]
                    if end:
                        yield data[:end]
            finally:
                reply.close()
        except _BROKEN as error:
            raise Unreachable.at(self.credentials.access.route, error, sent=True) from error

    async def _open(self, path: str, silence: float, *, encoding: str = "identity") -> aiohttp.ClientResponse:
        if self.credentials.stale():
            await self._refresh()
        for last_try in (False, True):
            access = self.credentials.access
            reply = await self._sessions[path.partition("?")[0]].get(
                URL(access.server + path, encoded=True),
                headers=wire.headers(access, self._program, encoding=encoding),
                timeout=aiohttp.ClientTimeout(connect=_CONNECT_TIMEOUT, sock_read=silence),
                allow_redirects=False,
                ssl=access.tls,
                server_hostname=access.server_name,
                proxy=access.proxy,
            )
            if reply.status < 300:
                return reply
            said = await reply.read()
            if reply.status != 401 or last_try or not await self._replace(access):
                break
        raise ApiError.from_reply(reply.status, said, reply.headers.get("Retry-After"))

    async def _refresh(self) -> None:
        async with self._refreshing:
            await asyncio.to_thread(self.credentials.refresh)

    async def _replace(self, rejected: Access) -> bool:
        async with self._refreshing:
            return await asyncio.to_thread(self.credentials.replace, rejected)
