// What the kernels use of the running engine: its own functions, and its OpenMP threads.
// Nothing is linked. The wheel has no headers, and its libraries have a hash in their names.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace engine {

using dim_t = int64_t;

// Values of the engine's enumerations DataType and Device.
constexpr int FLOAT32 = 0, INT32 = 3, CPU = 0;

// The fields of ctranslate2::StorageView, as in its storage_view.h.
struct Tensor {
  int dtype, device, device_index;
  void* allocator;
  void* data;
  dim_t allocated_size, size;
  dim_t *shape_begin, *shape_end, *shape_capacity;

  bool holds(int type) const { return dtype == type && device == CPU; }
  dim_t rank() const { return shape_end - shape_begin; }
  dim_t last_dim() const { return shape_end[-1]; }
};

// The fields of ctranslate2::ops::Gather.
struct Gather {
  void* virtual_table;
  dim_t axis, batch_dims;
};

constexpr dim_t CACHE_LINE = 64;

inline dim_t ceil_divide(dim_t x, dim_t y) { return (x + y - 1) / y; }

// The address may lie beyond the buffer, which is harmless.
inline void prefetch(const void* base, dim_t bytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + bytes));
}

inline void* open_library() {
  const char* path = nullptr;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* found) -> int {
        if (!std::strstr(info->dlpi_name, "/libctranslate2")) return 0;
        *static_cast<const char**>(found) = info->dlpi_name;
        return 1;
      },
      &path);
  return dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
}

// A function of the engine or of its OpenMP. Only the engine calls the kernels, so it is loaded.
template <typename Function>
Function* find(const char* symbol) {
  static void* const library = open_library();
  return reinterpret_cast<Function*>(dlsym(library, symbol));
}

// Calls work(begin, end) on shares of [0, count), none much smaller than `grain`.
// The team's size is read at each call, since a batch may gain or lose threads as it runs.
template <typename Work>
void parallel_for(dim_t count, dim_t grain, const Work& work) {
  static const auto max_threads = find<int()>("omp_get_max_threads");
  static const auto in_parallel = find<int()>("omp_in_parallel");
  static const auto team_size = find<int()>("omp_get_num_threads");
  static const auto thread_number = find<int()>("omp_get_thread_num");
  static const auto run = find<void(void (*)(void*), void*, unsigned, unsigned)>("GOMP_parallel");

  const dim_t most_shares = count / std::max<dim_t>(grain, 1);
  if (most_shares < 2 || max_threads() == 1 || in_parallel()) return work(dim_t{0}, count);
  auto share = [&] {
    const dim_t shares = std::min<dim_t>(team_size(), most_shares), mine = thread_number();
    if (mine < shares) work(count * mine / shares, count * (mine + 1) / shares);
  };
  // Always the whole team: asking for fewer threads would end the others.
  run([](void* function) { (*static_cast<decltype(share)*>(function))(); }, &share, 0, 0);
}

}  // namespace engine
