// Functions with the same symbols as the engine's. The dynamic linker binds the engine's calls to
// them if this library was loaded first. Each passes on whatever its kernel does not suit.
// A symbol spells out the whole signature, so a function that has changed does not bind.

#include <atomic>

#include "float_product.h"
#include "integer_product.h"
#include "memory.h"
#include "rows.h"

using engine::dim_t;
using engine::Tensor;

#define EXPORT extern "C" __attribute__((visibility("default")))

// Defines `name` under the engine's symbol, and `engine_name` to call the engine's own function.
#define REPLACE(Result, name, symbol, ...)                        \
  EXPORT Result name(__VA_ARGS__) asm(symbol);                    \
  template <typename... Arguments>                                \
  static Result engine_##name(Arguments... arguments) {           \
    static const auto own = engine::find<decltype(name)>(symbol); \
    return own(arguments...);                                     \
  }                                                               \
  Result name(__VA_ARGS__)

static std::atomic<bool> enabled, with_mkl;
static thread_local bool on_trial;
static bool in_use() { return enabled || on_trial; }

EXPORT const char* ct2serve_source_digest() { return SOURCE_DIGEST; }
// For the self-test: only the calling thread gets the kernels.
EXPORT void ct2serve_set_trial(bool on) { on_trial = on; }
EXPORT void ct2serve_enable(bool engine_uses_mkl) {
  with_mkl = engine_uses_mkl;
  enabled = true;
}

// primitives<Device::CPU>::gemm<int8_t, int32_t>. Given offsets, A holds unsigned bytes.
REPLACE(void, gemm_int8,
        "_ZN11ctranslate210primitivesILNS_6DeviceE0EE4gemmIaiEEvbbbblllfPKT_lS6_lfPT0_lPKS7_",
        bool a_packed, bool b_packed, bool transpose_a, bool transpose_b, dim_t m, dim_t n, dim_t k,
        float alpha, const uint8_t* a, dim_t lda, const int8_t* b, dim_t ldb, float beta,
        int32_t* c, dim_t ldc, const int32_t* offsets) {
  integer_product::Product product{m, n, k, a, b, c, offsets};
  const bool is_linear_layer = !a_packed && !b_packed && !transpose_a && transpose_b && offsets &&
                               alpha == 1 && beta == 0 && lda == k && ldb == k && ldc == n;
  if (in_use() && is_linear_layer && suits(product)) return run(product);
  engine_gemm_int8(a_packed, b_packed, transpose_a, transpose_b, m, n, k, alpha, a, lda, b, ldb,
                   beta, c, ldc, offsets);
}

// primitives<Device::CPU>::gemm<float, float>: the layers of a float32 model. MKL's is as fast.
REPLACE(void, gemm_float,
        "_ZN11ctranslate210primitivesILNS_6DeviceE0EE4gemmIffEEvbbbblllfPKT_lS6_lfPT0_lPKS7_",
        bool a_packed, bool b_packed, bool transpose_a, bool transpose_b, dim_t m, dim_t n, dim_t k,
        float alpha, const float* a, dim_t lda, const float* b, dim_t ldb, float beta, float* c,
        dim_t ldc, const float* offsets) {
  const auto columns = [&](dim_t begin, dim_t end) {
    return float_product::Product{true, m,         end - begin, k, alpha, a, lda, b + begin * ldb,
                                  ldb,  c + begin, ldc};
  };
  const bool is_linear_layer = !a_packed && !b_packed && !transpose_a && transpose_b && beta == 0;
  if (in_use() && !with_mkl && is_linear_layer && suits(columns(0, n)))
    return engine::parallel_for(n, 64, [&](dim_t begin, dim_t end) { run(columns(begin, end)); });
  engine_gemm_float(a_packed, b_packed, transpose_a, transpose_b, m, n, k, alpha, a, lda, b, ldb,
                    beta, c, ldc, offsets);
}

// primitives<Device::CPU>::gemm_batch_strided<float, float>: one product for each head.
REPLACE(void, gemm_batch,
        "_ZN11ctranslate210primitivesILNS_6DeviceE0EE18gemm_batch_stridedIffEEvbblllfPKT_llS6_"
        "llfPT0_lll",
        bool transpose_a, bool transpose_b, dim_t m, dim_t n, dim_t k, float alpha, const float* a,
        dim_t lda, dim_t stride_a, const float* b, dim_t ldb, dim_t stride_b, float beta, float* c,
        dim_t ldc, dim_t stride_c, dim_t count) {
  const auto product = [&](dim_t i) {
    return float_product::Product{
        transpose_b,      m,  n, k, alpha, a + i * stride_a, lda, b + i * stride_b, ldb,
        c + i * stride_c, ldc};
  };
  if (in_use() && !transpose_a && beta == 0 && suits(product(0)))
    return rows::for_each(count, m * n * k, [&](dim_t i) { run(product(i)); });
  engine_gemm_batch(transpose_a, transpose_b, m, n, k, alpha, a, lda, stride_a, b, ldb, stride_b,
                    beta, c, ldc, stride_c, count);
}

// cpu::quantize_s8<CpuIsa::AVX2>. The engine uses its AVX2 versions on CPUs with AVX-512 too.
REPLACE(void, quantize, "_ZN11ctranslate23cpu11quantize_s8ILNS0_6CpuIsaE2EEEvPKfPaPfllbb",
        const float* x, uint8_t* y, float* scales, dim_t count, dim_t length, bool to_unsigned,
        bool round) {
  if (!in_use() || !to_unsigned || !round || length % rows::GROUP)
    return engine_quantize(x, y, scales, count, length, to_unsigned, round);
  rows::for_each(count, length, [&](dim_t row) {
    scales[row] = rows::quantize(x + row * length, y + row * length, length);
  });
}

// cpu::softmax<CpuIsa::AVX2>. Places beyond a row's own length get zero.
REPLACE(void, softmax, "_ZN11ctranslate23cpu7softmaxILNS0_6CpuIsaE2EEEvPKfPKiPfllb", const float* x,
        const int32_t* lengths, float* y, dim_t count, dim_t length, bool log) {
  if (!in_use()) return engine_softmax(x, lengths, y, count, length, log);
  rows::for_each(count, length, [&](dim_t row) {
    const dim_t start = row * length, used = lengths ? lengths[row] : length;
    (log ? rows::softmax<true> : rows::softmax<false>)(x + start, y + start, used);
    if (used < length) std::fill(y + start + used, y + start + length, 0.f);
  });
}

// ops::TopK::compute<Device::CPU, float, int32_t>. The results have their shape already.
REPLACE(void, top_k,
        "_ZNK11ctranslate23ops4TopK7computeILNS_6DeviceE0EfiEEvRKNS_11StorageViewERS4_S7_",
        const void* self, const Tensor* x, Tensor* values, Tensor* places) {
  if (!in_use() || values->last_dim() > std::min(rows::MAX_CANDIDATES, x->last_dim()) ||
      !values->size)
    return engine_top_k(self, x, values, places);
  const dim_t length = x->last_dim(), k = values->last_dim();
  rows::for_each(x->size / length, length, [&](dim_t row) {
    rows::top_k(static_cast<const float*>(x->data) + row * length, length, k,
                static_cast<float*>(values->data) + row * k,
                static_cast<int32_t*>(places->data) + row * k);
  });
}

// ops::Gather::operator()(data, indices), with which beam search reorders its keys and values.
REPLACE(void, gather, "_ZNK11ctranslate23ops6GatherclERNS_11StorageViewERKS2_",
        const engine::Gather* self, Tensor* data, const Tensor* indices) {
  const dim_t count = indices->size;
  const auto* sources = static_cast<const int32_t*>(indices->data);
  const auto is_row = [&](int32_t source) { return source >= 0 && source < count; };
  // Without an allocator, the tensor is a view of memory that others may still read.
  const bool keeps_shape = in_use() && self->axis == 0 && self->batch_dims == 0 &&
                           data->holds(engine::FLOAT32) && data->allocator && data->size > 0 &&
                           data->rank() > 1 && data->shape_begin[0] == count &&
                           indices->holds(engine::INT32) && indices->rank() == 1;
  if (!keeps_shape || !std::all_of(sources, sources + count, is_row))
    return engine_gather(self, data, indices);
  memory::reorder_rows(static_cast<char*>(data->data), count, data->size / count * sizeof(float),
                       sources);
}

// cpu::AlignedAllocator::allocate, from which every tensor comes.
REPLACE(void*, allocate, "_ZN11ctranslate23cpu16AlignedAllocator8allocateEmi", void* self,
        size_t size, int device_index) {
  void* buffer = engine_allocate(self, size, device_index);
  return in_use() ? memory::prefer_huge_pages(buffer, size) : buffer;
}
