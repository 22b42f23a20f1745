"""Holds one library against plain references: `python properties.py LIBRARY INSTRUCTION_SET`.

A program of its own, since AddressSanitizer must be loaded first, and a fault would end the tests.
"""

import ctypes
import sys

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ct2serve.kernels.functions import Functions
from ct2serve.kernels.loader import find_tested_engine
from ct2serve.kernels.selftest import first_disagreement

LIBRARY, INSTRUCTION_SET = ctypes.CDLL(sys.argv[1]), sys.argv[2]
ENGINE = ctypes.CDLL(str(find_tested_engine()))
kernels = Functions(LIBRARY, ENGINE)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


@st.composite
def generators(draw):
    """Also sets the threads, so the team's size changes between calls, as it does in a batch."""
    ENGINE.omp_set_num_threads(draw(st.integers(1, 3)))
    return np.random.default_rng(draw(st.integers(0, 2**32)))


def sizes(least, most):
    return st.integers(least, most)


def floats(random, *shape, scale=1):
    return (random.standard_normal(shape) * scale).astype(np.float32)


def assert_product(c, a, b):
    """Within the rounding of a float32 sum, however much its terms cancel."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    assert (abs(c - a @ b) <= 2e-6 * (abs(a) @ abs(b))).all()


SCALES = st.sampled_from([1e-12, 1, 30, 1e12])


@given(generators(), sizes(1, 64), sizes(16, 200), sizes(1, 6), st.booleans())
def integer_product_is_exact(random, m, n, steps, extreme):
    k = steps * (32 if INSTRUCTION_SET == "avx2" else 64)
    a = random.choice([0, 128, 255] if extreme else 256, (m, k)).astype(np.uint8)
    b = random.choice([-128, 0, 127] if extreme else range(-128, 128), (n, k)).astype(np.int8)
    offsets = random.integers(-(2**30), 2**30, n, np.int32)
    products = a[:, None].astype(np.int32) * b
    pairs = products[..., ::2] + products[..., 1::2]
    if INSTRUCTION_SET != "avx512_vnni":
        pairs = pairs.clip(-(2**15), 2**15 - 1)
    assert_array_equal(kernels.gemm_int8(a, b, offsets), pairs.sum(-1) + offsets)


@given(generators(), sizes(1, 140), sizes(1, 40), sizes(1, 70) | st.sampled_from([64, 3072]))
def integer_product_is_right_whoever_takes_its_shape(random, m, n, k):
    a, b = random.integers(0, 256, (m, k), np.uint8), random.integers(-64, 65, (n, k), np.int8)
    offsets = random.integers(-999, 999, n, np.int32)
    assert_array_equal(kernels.gemm_int8(a, b, offsets), a.astype(float) @ b.T + offsets)


DEPTHS = sizes(1, 17).map(lambda vectors: 8 * vectors) | sizes(1, 9)


@given(generators(), sizes(1, 9), sizes(1, 18), sizes(1, 100), DEPTHS, SCALES)
def attention_products_are_right(random, heads, queries, keys, depth, scale):
    a, b = floats(random, heads, queries, depth, scale=scale), floats(random, heads, keys, depth)
    scores = kernels.gemm_batch(a, b, 0.125, True)
    assert_product(scores, a / 8, b.transpose(0, 2, 1))
    assert_product(kernels.gemm_batch(scores, b, 2.0, False), scores * 2, b)


@given(generators(), sizes(1, 18), sizes(1, 300), DEPTHS, SCALES)
def float_layers_are_right(random, m, n, k, scale):
    a, b = floats(random, m, k, scale=scale), floats(random, n, k)
    assert_product(kernels.gemm_float(a, b), a, b.T)


@given(generators(), sizes(1, 70), sizes(1, 16), SCALES | st.just(0))
def quantizing_rounds_to_the_nearest_step(random, count, groups, scale):
    x = floats(random, count, 32 * groups, scale=scale)
    y, scales = kernels.quantize(x)
    assert_array_equal(scales, np.float32(127) / abs(x).max(1) if scale else 1)
    assert abs(y - (x.astype(float) * scales[:, None] + 128)).max() <= 0.50001


LENGTHS = sizes(1, 70) | sizes(4000, 9000)


@given(generators(), sizes(1, 5), LENGTHS, SCALES, st.booleans(), st.booleans())
def softmax_is_right(random, count, length, scale, masked, log):
    x = floats(random, count, length, scale=scale)
    x[:, 1::5], x[:, 2::7] = -np.inf, np.finfo(np.float32).min  # Tokens that are ruled out.
    lengths = random.integers(0, length + 1, count, np.int32) if masked else None
    y = kernels.softmax(x, lengths, log)
    for row, result, used in zip(x, y, lengths if masked else [length] * count, strict=True):
        assert not result[used:].any()
        if used:
            top = row[:used].max().astype(float)
            expected = row[:used] - top - np.log(np.exp(row[:used] - top).sum())
            if log:
                assert_allclose(result[:used], expected, 1e-6, 1e-5)
            else:
                assert_allclose(result[:used], np.exp(expected), 2e-5, 1e-37)


@given(generators(), sizes(1, 5), LENGTHS, sizes(1, 32), st.booleans())
def top_k_finds_the_first_of_the_largest(random, count, length, k, tied):
    k, x = min(k, length), floats(random, count, length)
    if tied:
        x = np.where(x < 0, -np.inf, x.round())
    values, places = kernels.top_k(x, k)
    assert_array_equal(places, np.argsort(-x, kind="stable")[:, :k])
    assert_array_equal(values, np.take_along_axis(x, places, 1))


@given(generators(), LENGTHS, sizes(1, 32), st.sampled_from([0.1, 1]))
def top_k_gives_real_places_for_a_model_that_gives_nan(random, length, k, share):
    k, x = min(k, length), floats(random, 1, length)
    x[random.random(x.shape) < share] = np.nan
    assert len(set(kernels.top_k(x, k)[1][0]) & set(range(length))) == k


@given(generators(), sizes(1, 12), LENGTHS, st.data())
def gather_reorders_repeats_and_drops_rows(random, count, length, data):
    x = floats(random, count, 2, length)
    kept = data.draw(st.just(count) | sizes(1, 14))
    sources = data.draw(st.lists(sizes(0, count - 1), min_size=kept, max_size=kept))
    assert_array_equal(kernels.gather(x, np.array(sources, np.int32)), x[sources])


if __name__ == "__main__":
    assert first_disagreement(LIBRARY, ENGINE) is None
    LIBRARY.ct2serve_enable(False)
    for name, check in list(globals().items()):
        # The builds differ only in the integer product.
        is_due = INSTRUCTION_SET == "avx2" or name.startswith("integer")
        if hasattr(check, "hypothesis") and is_due:
            check()
