"""Inference messages to and from the HTTP protocol's binary form, which holds the same tensors."""

import json
from array import array
from collections.abc import Sequence
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from tritonclient.grpc import service_pb2

from ct2serve.api.protocols.kserve.body import IN_MEMORY_BYTES
from ct2serve.api.protocols.kserve.tensors import LENGTH_HEADER, with_prefix
from ct2serve.transport.grpc.call import Call, CallFailed, model_path

# For each numeric datatype: its field of `contents`, and its code for `array`.
_TYPED = {
    "FP32": ("fp32_contents", "f"),
    "INT16": ("int_contents", "h"),
    "UINT8": ("uint_contents", "B"),
}


class Inference:
    """Keeps a large message on disk, so that it holds no memory while it waits and runs."""

    def __init__(self, message: Any) -> None:
        self.id: str = message.id
        self._model: tuple[str, str] = message.model_name, message.model_version
        self._body: IO[bytes] = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        self._failure: CallFailed | None = None
        try:
            self._header_length = self._write(message)
        except CallFailed as failure:
            self._failure = failure.with_traceback(None)
        except OSError as error:
            self._failure = CallFailed(
                f"The server cannot store the upload: {error.strerror}.", 507
            )

    def _write(self, message: Any) -> int:
        if len(message.inputs) != 1:
            raise CallFailed(f"The model takes exactly one input, not {len(message.inputs)}.", 400)
        [tensor] = message.inputs
        content = _content(tensor, message.raw_input_contents)
        header = {
            "id": message.id,
            "parameters": _values(message.parameters) | {"binary_data_output": True},
            "inputs": [
                {
                    "name": tensor.name,
                    "datatype": tensor.datatype,
                    "shape": list(tensor.shape),
                    "parameters": _values(tensor.parameters) | {"binary_data_size": len(content)},
                }
            ],
            "outputs": [
                {"name": each.name, "parameters": _values(each.parameters) | {"binary_data": True}}
                for each in message.outputs
            ],
        }
        length = self._body.write(json.dumps(header, ensure_ascii=False).encode())
        self._body.write(content)
        self._body.seek(0)
        return length

    def run(self, call: Call) -> Any:
        with self._body:
            if self._failure:
                raise self._failure
            path, headers = model_path(*self._model), {LENGTH_HEADER: str(self._header_length)}
            reply = call.request("POST", f"{path}/infer", self._body, headers)
        length, data = int(reply.headers[LENGTH_HEADER]), reply.get_data()
        header = json.loads(data[:length])
        [output] = header["outputs"]
        return service_pb2.ModelInferResponse(
            model_name=header["model_name"],
            model_version=header["model_version"],
            id=self.id,
            parameters={
                name: {"string_param": text} for name, text in header.get("parameters", {}).items()
            },
            outputs=[{key: output[key] for key in ("name", "datatype", "shape")}],
            # Triton's client cannot read strings from `contents`.
            raw_output_contents=[data[length:]],
        )


def _values(parameters: Any) -> dict[str, Any]:
    return {
        name: getattr(parameter, kind)
        for name, parameter in parameters.items()
        if (kind := parameter.WhichOneof("parameter_choice"))
    }


def _content(tensor: Any, raw: Sequence[bytes]) -> bytes:
    """The input's data in binary, from either of the two places where it may be."""
    typed = {field.name: values for field, values in tensor.contents.ListFields()}
    if raw:
        if typed or len(raw) != 1:
            raise CallFailed("The input needs either contents or one raw_input_contents.", 400)
        return raw[0]
    name, code = _TYPED.get(tensor.datatype, ("bytes_contents", None))
    if set(typed) - {name}:
        raise CallFailed(f"The model cannot take {tensor.datatype} in {', '.join(typed)}.", 400)
    values = typed.get(name, ())
    try:
        return array(code, values).tobytes() if code else b"".join(map(with_prefix, values))
    except OverflowError:
        raise CallFailed(f"The input has a value that is not {tensor.datatype}.", 400) from None
