"""Compressed answers, inflated early, so that a limit on their size counts what they would take in memory."""

from collections.abc import AsyncIterator, Iterator

import httpx2


def inflate(response: httpx2.Response) -> None:
    """For a response hook. Afterwards its stream gives plain bytes, at most a megabyte at a time."""
    if encoding := response.headers.pop("content-encoding", None):
        response.stream = _Inflated(
            httpx2.Response(200, headers={"content-encoding": encoding}, stream=response.stream)
        )


class _Inflated(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, compressed: httpx2.Response) -> None:
        self._compressed = compressed

    def __iter__(self) -> Iterator[bytes]:
        return self._compressed.iter_bytes()

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._compressed.aiter_bytes()

    def close(self) -> None:
        self._compressed.close()

    async def aclose(self) -> None:
        await self._compressed.aclose()
