/* A captured graph may use a cached matrix at any later time, so none is ever freed. */
#include "gpu/cuda/hadamard/matrix_cache.cuh"

#include <map>
#include <mutex>
#include <string>
#include <tuple>

namespace {

constexpr int64_t CAPACITY_BYTES = 32 << 20;

/* The GPU, the layout, and the packed signs, whose length also tells the order. */
using Key = std::tuple<int, MatrixLayout, std::string>;

std::mutex lock;
auto &matrices = *new std::map<Key, const void *, std::less<>>; /* Threads may outlive main. */
int64_t used_bytes;

/* It waits only for a stream of its own, and any stream may read the copy afterwards. Returns NULL
 * if the GPU has no memory left. */
const void *upload_for_good(const StreamGuard &stream, const std::vector<char> &bytes) {
    void *block;
    if (cudaMalloc(&block, bytes.size()) != cudaSuccess) return cudaGetLastError(), nullptr;
    const cudaStream_t own = stream.props().upload_stream;
    check(cudaMemcpyAsync(block, bytes.data(), bytes.size(), cudaMemcpyHostToDevice, own));
    check(cudaStreamSynchronize(own));
    return block;
}

} // namespace

const void *cached_matrix(const StreamGuard &stream, DeviceBuffer &scratch, fk_base_matrix base,
                          MatrixLayout layout, int64_t bytes,
                          const std::function<void(void *)> &fill) {
    const std::string_view signs(reinterpret_cast<const char *>(base.packed_signs),
                                 base.order * fk_packed_row_bytes(base.order));
    std::unique_lock<std::mutex> held(lock);
    if (auto found = matrices.find(std::tuple(stream.gpu, layout, signs)); found != matrices.end())
        return found->second;
    std::vector<char> entries(bytes);
    fill(entries.data());
    if (const void *kept =
            used_bytes + bytes <= CAPACITY_BYTES ? upload_for_good(stream, entries) : nullptr) {
        used_bytes += bytes;
        return matrices[Key(stream.gpu, layout, signs)] = kept;
    }
    held.unlock(); /* The caller's allocator may wait for a thread that wants the lock. */
    char *const temporary = scratch.allocate(bytes);
    stream.upload(temporary, entries.data(), bytes);
    return temporary;
}
