"""A web server for a folder, in a process of its own, that answers as late as it is asked to.

`/50/anything/a.mp4` is the folder's `a.mp4` after 50 ms. `/count` gives the number of requests and
of bytes since it was last asked.
"""

from __future__ import annotations

import asyncio
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    """The server's URL, on loopback."""
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        command = [sys.executable, __file__, str(folder), str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                process.kill()


def _serve(folder: Path, listener: socket.socket) -> None:
    from aiohttp import web

    files = {path.name: memoryview(path.read_bytes()) for path in folder.iterdir()}
    lengths: list[int] = []

    async def send(request: web.Request) -> web.Response:
        await asyncio.sleep(int(request.match_info["delay"]) / 1000)
        if (data := files.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound
        first, body = request.http_range.start, data[request.http_range]
        lengths.append(len(body))
        stated = f"bytes {first}-{first + len(body) - 1}/{len(data)}"
        return web.Response(status=206, body=body, headers={"Content-Range": stated, "ETag": '"1"'})

    async def count(request: web.Request) -> web.Response:
        counts = len(lengths), sum(lengths)
        lengths.clear()
        return web.json_response(counts)

    application = web.Application()
    application.add_routes([web.get("/count", count), web.get("/{delay}/{any}/{name}", send)])
    web.run_app(application, sock=listener, backlog=256, print=None, access_log=None)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
