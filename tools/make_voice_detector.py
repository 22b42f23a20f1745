"""Writes server/speech/audio/silero.onnx: `python tools/make_voice_detector.py`. It needs `onnx`.

It is Silero VAD v6, as faster-whisper ships it, with the same weights and results. Each of its
convolutions sees at most four frames, and ONNX Runtime runs those one step at a time. Written as
matrix products over all steps, they take a third of the time.
"""

from pathlib import Path

import numpy as np
import onnx
from faster_whisper.utils import get_assets_path
from onnx import numpy_helper, parser

SOURCE = Path(get_assets_path(), "silero_vad_v6.onnx")
TARGET = Path(__file__).parents[1] / "server" / "speech" / "audio" / "silero.onnx"
FRAMES, STRIDES = 4, (1, 2, 2, 1)

GRAPH = """
<ir_version: 8, opset_import: ["" : 18]>
silero (float[steps, 576] input, float[1, 1, 128] h, float[1, 1, 128] c)
    => (float[steps] speech, float[1, 1, 128] hn, float[1, 1, 128] cn)
<
    int64[4] right = {0, 0, 0, 64}, int64[3] by_hop = {-1, 5, 128}, int64[2] by_frame = {-1, 256},
    int64[2] by_step = {-1, 516}, int64[2] by_state = {-1, 128}, int64[1] flat = {-1},
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] four = {4}, int64[1] five = {5}
>
{
    padded = Pad <mode = "reflect"> (input, right)
    hops = Reshape(padded, by_hop)
    early = Slice(hops, zero, four, one)
    late = Slice(hops, one, five, one)
    joined = Concat <axis = 2> (early, late)
    frames = Reshape(joined, by_frame)
    real = MatMul(frames, cosines)
    imaginary = MatMul(frames, sines)
    real2 = Mul(real, real)
    imaginary2 = Mul(imaginary, imaginary)
    power = Add(real2, imaginary2)
    magnitude = Sqrt(power)
    x0 = Reshape(magnitude, by_step)
    y0 = Gemm(x0, weight0, bias0)
    x1 = Relu(y0)
    y1 = Gemm(x1, weight1, bias1)
    x2 = Relu(y1)
    y2 = Gemm(x2, weight2, bias2)
    x3 = Relu(y2)
    y3 = Gemm(x3, weight3, bias3)
    x4 = Relu(y3)
    sequence = Unsqueeze(x4, one)
    states, hn, cn = LSTM <hidden_size = 128> (sequence, lstm_w, lstm_r, lstm_b, "", h, c)
    rows = Reshape(states, by_state)
    active = Relu(rows)
    logits = Gemm(active, out_weight, out_bias)
    column = Sigmoid(logits)
    speech = Reshape(column, flat)
}
"""


def as_matrix(kernel: np.ndarray, frames: int, stride: int) -> np.ndarray:
    """A padded convolution of width 3, from (frame, channel) to (frame, channel)."""
    outputs, inputs, _ = kernel.shape
    centres = range(0, frames, stride)
    matrix = np.zeros((frames + 2, inputs, len(centres), outputs), np.float32)
    for place, centre in enumerate(centres):
        matrix[centre : centre + 3, :, place] = kernel.T
    return matrix[1:-1].reshape(frames * inputs, -1)


def main() -> None:
    old = {one.name: numpy_helper.to_array(one) for one in onnx.load(SOURCE).graph.initializer}
    cosines, sines = np.split(old["encoder.feature_extractor.forward_basis_buffer"][:, 0].T, 2, 1)
    lstm = [old[name] for name in sorted(old) if "LSTM" in name]
    new = dict(zip(("lstm_w", "lstm_r", "lstm_b"), lstm, strict=True))
    new |= {"cosines": cosines, "sines": sines}
    new |= {"out_weight": old["decoder.conv1d.weight"][0], "out_bias": old["decoder.conv1d.bias"]}
    frames = FRAMES
    for layer, stride in enumerate(STRIDES):
        name = f"encoder.conv_layers.{layer}"
        new[f"weight{layer}"] = as_matrix(old[f"{name}.weight"], frames, stride)
        frames = -(-frames // stride)
        new[f"bias{layer}"] = np.tile(old[f"{name}.bias"], frames)
    model = parser.parse_model(GRAPH)
    model.graph.initializer.extend(numpy_helper.from_array(new[name], name) for name in new)
    onnx.checker.check_model(model)
    onnx.save(model, TARGET)


if __name__ == "__main__":
    main()
