"""An ASGI server reads from a client whether or not the route keeps up."""

import asyncio

import pytest

from ct2serve.errors import CallerLeft, TooLarge
from ct2serve.transport.websocket.asgi import MAX_WAITING_BYTES, AsgiConnection


def test_a_sender_that_runs_too_far_ahead_is_told_after_what_was_taken():
    large = b"x" * (MAX_WAITING_BYTES * 2 // 5)

    async def converse():
        incoming = asyncio.Queue()
        connection = AsgiConnection(None, 1, lambda: False)
        pumping = asyncio.create_task(connection.pump(incoming.get))
        for message in (large, large, large, b"small"):
            incoming.put_nowait({"type": "websocket.receive", "bytes": message})
        while not incoming.empty():
            await asyncio.sleep(0)
        assert [connection.receive(0) is large for _ in range(2)] == [True, True]
        with pytest.raises(TooLarge, match="were not read"):
            connection.receive(0)
        incoming.put_nowait({"type": "websocket.disconnect"})
        await pumping
        with pytest.raises(CallerLeft):
            connection.send("late")

    asyncio.run(converse())
