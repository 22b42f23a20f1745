"""The gRPC server: an event loop for the connections, and a thread for each call at work."""

import asyncio
import re
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

import grpc
from flask import Flask
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from tritonclient.grpc import service_pb2

from ct2serve.api.access import Access
from ct2serve.api.protocol import key_of_bearer
from ct2serve.config.schema import ServerConfig
from ct2serve.errors import ConfigError, Ct2serveError
from ct2serve.service import Service
from ct2serve.transport.grpc.call import Call, CallFailed
from ct2serve.transport.grpc.inference import Inference
from ct2serve.transport.grpc.methods import METHODS, OPEN_METHODS

Result = TypeVar("Result")

SERVICE = "inference.GRPCInferenceService"
# Beyond server.max_requests: for the health methods, and to refuse the excess with our message.
SPARE_CALLS = 64
# How many of one stream's requests run at once, so that they share batches.
SIDE_BY_SIDE = 32
RECEIVE_TIMEOUT_S = 300
_FORWARDED = ("authorization", "x-request-id")


def max_message_bytes(config: ServerConfig) -> int:
    """gRPC holds a whole message in memory, in several copies, before any of it can be seen."""
    limit = min(max(config.max_upload_size, config.max_text_size), 2**31 - 1)
    return min(limit, config.memory_limit // 16) if config.memory_limit else limit


class GrpcListener:
    def __init__(self, app: Flask, config: ServerConfig) -> None:
        self._app = app
        self._service: Service = app.extensions["ct2serve"]
        self._access = Access()
        self._threads = ThreadPoolExecutor(config.max_requests + SPARE_CALLS, "grpc call")
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="grpc", daemon=True).start()
        self.address = asyncio.run_coroutine_threadsafe(self._listen(config), self._loop).result()

    def close(self) -> None:
        """Call it after the drain. Replies in hand get a moment to leave."""
        asyncio.run_coroutine_threadsafe(self._server.stop(grace=1), self._loop).result()
        self._threads.shutdown(wait=False)
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _listen(self, config: ServerConfig) -> str:
        # Every method is declared as a stream of requests, which is the same on the wire. A
        # message is then not received until the caller's key has been checked.
        handlers = {
            name: grpc.stream_unary_rpc_method_handler(partial(self._answer, name))
            for name in METHODS
        }
        handlers["ModelInfer"] = grpc.stream_unary_rpc_method_handler(self._infer)
        handlers["ModelStreamInfer"] = grpc.stream_stream_rpc_method_handler(self._infer_stream)
        self._server = grpc.aio.server(
            handlers=[grpc.method_handlers_generic_handler(SERVICE, handlers)],
            maximum_concurrent_rpcs=config.max_requests + SPARE_CALLS,
            options=[
                ("grpc.max_receive_message_length", max_message_bytes(config)),
                ("grpc.so_reuseport", 0),  # Or two servers would share the port in silence.
            ],
        )
        host = f"[{config.host}]" if ":" in config.host else config.host
        try:
            port = self._server.add_insecure_port(f"{host}:{config.grpc_port}")
        except RuntimeError:
            raise ConfigError(
                f"Port {config.grpc_port} is in use or not allowed; set another server.grpc_port."
            ) from None
        await self._server.start()
        return f"{host}:{port}"

    @asynccontextmanager
    async def _call(self, context: Any, *, needs_key: bool = True) -> AsyncIterator[Call]:
        headers = {
            name: re.sub(r"[\r\n]", " ", value)
            for name, value in context.invocation_metadata()
            if name in _FORWARDED
        }
        call = Call(self._app, headers)
        try:
            if needs_key:
                key = key_of_bearer(headers.get("authorization", ""))
                self._access.check(self._service.config.server, key, admin=False, metered=False)
            yield call
        except Ct2serveError as error:
            await context.abort(CallFailed(str(error), error.status).code, str(error))
        except CallFailed as failure:
            await context.abort(failure.code, str(failure))
        finally:
            call.left.set()

    def _in_thread(self, work: Callable[..., Result], *arguments: Any) -> asyncio.Future[Result]:
        return self._loop.run_in_executor(self._threads, work, *arguments)

    async def _answer(self, name: str, _: Any, context: Any) -> bytes:
        async with self._call(context, needs_key=name not in OPEN_METHODS) as call:
            data = b"" if name in OPEN_METHODS else await _receive_one(context)
            fields = await self._in_thread(METHODS[name], call, _parse(f"{name}Request", data))
            reply = json_format.ParseDict(fields, getattr(service_pb2, f"{name}Response")())
            return bytes(reply.SerializeToString())

    async def _infer(self, _: Any, context: Any) -> bytes:
        async with self._call(context) as call:
            inference = await self._in_thread(_read_inference, await _receive_one(context))
            return bytes((await self._in_thread(inference.run, call)).SerializeToString())

    async def _infer_stream(self, _: Any, context: Any) -> None:
        """Replies keep the order of their requests. One request's failure ends no other."""
        running: asyncio.Queue[asyncio.Future[bytes] | None] = asyncio.Queue(SIDE_BY_SIDE)

        async def receive() -> None:
            try:
                while (data := await context.read()) is not grpc.aio.EOF:
                    inference = await self._in_thread(_read_inference, data)
                    del data
                    await running.put(self._in_thread(_stream_reply, inference, call))
            except CallFailed:
                await running.put(None)
                raise
            await running.put(None)

        async with self._call(context) as call:
            receiving = asyncio.create_task(receive())
            try:
                while reply := await running.get():
                    await context.write(await reply)
                await receiving
            finally:
                receiving.cancel()


async def _receive_one(context: Any) -> bytes:
    try:
        data: bytes = await asyncio.wait_for(context.read(), RECEIVE_TIMEOUT_S)
    except TimeoutError:
        raise CallFailed(f"The message did not arrive in {RECEIVE_TIMEOUT_S} s.", 504) from None
    if data is grpc.aio.EOF:
        raise CallFailed("The call has no message.", 400)
    return data


def _parse(kind: str, data: bytes) -> Any:
    try:
        return getattr(service_pb2, kind).FromString(data)
    except DecodeError:
        raise CallFailed(f"The message is not a {kind}.", 400) from None


def _read_inference(data: bytes) -> Inference:
    return Inference(_parse("ModelInferRequest", data))


def _stream_reply(inference: Inference, call: Call) -> bytes:
    reply = service_pb2.ModelStreamInferResponse(infer_response={"id": inference.id})
    try:
        reply.infer_response.CopyFrom(inference.run(call))
    except CallFailed as failure:
        reply.error_message = str(failure)
    reply.infer_response.parameters["triton_final_response"].bool_param = True
    return bytes(reply.SerializeToString())
