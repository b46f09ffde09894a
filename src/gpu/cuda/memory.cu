/* CUDA refuses to register a range twice, so ranges are registered as pieces that do not overlap,
 * each counting the pins that touch it. */
#include "gpu/cuda/memory.cuh"

#include <algorithm>
#include <map>
#include <mutex>

namespace {

struct Piece {
    char *end;
    int64_t pins;
};
using Pieces = std::map<char *, Piece>;

std::mutex lock;
Pieces &pieces = *new Pieces; /* never destroyed: arrays may be freed after main returns */

/* Pieces meet at multiples of the widest load, so that none reads from two of them. */
constexpr int WORD_BYTES = 16;
char *word_start(char *address) { return address - uintptr_t(address) % WORD_BYTES; }

Pieces::iterator first_ending_after(char *address) {
    auto found = pieces.upper_bound(address);
    return found != pieces.begin() && std::prev(found)->second.end > address ? std::prev(found)
                                                                             : found;
}

bool is_page_locked(const char *address) {
    cudaPointerAttributes attributes;
    check(cudaPointerGetAttributes(&attributes, address));
    return attributes.type == cudaMemoryTypeHost && attributes.devicePointer == address;
}

void register_piece(char *start, char *end) {
    constexpr unsigned FLAGS = cudaHostRegisterPortable | cudaHostRegisterMapped;
    cudaError_t error = cudaHostRegister(start, end - start, FLAGS);
    if (error && cudaHostRegister(start, end - start, FLAGS | cudaHostRegisterReadOnly))
        throw CudaError{error};
    cudaGetLastError();
    if (!is_page_locked(start)) { /* this GPU gives it another address, so pieces would not join */
        cudaHostUnregister(start);
        throw CudaError{cudaErrorNotSupported};
    }
    pieces[start] = {end, 0};
}

void add_pins(char *start, char *end, int change) {
    for (auto piece = first_ending_after(start); piece != pieces.end() && piece->first < end;) {
        if ((piece->second.pins += change) > 0) {
            ++piece;
            continue;
        }
        cudaHostUnregister(piece->first);
        piece = pieces.erase(piece);
    }
    cudaGetLastError();
}

} // namespace

bool is_pinned(const char *start, int64_t bytes) {
    return bytes > 0 && is_page_locked(start) && is_page_locked(start + bytes - 1);
}

bool is_device_memory(const char *address) {
    cudaPointerAttributes attributes;
    check(cudaPointerGetAttributes(&attributes, address));
    return attributes.type == cudaMemoryTypeDevice;
}

bool pin(char *start, int64_t bytes) {
    char *end = start + bytes;
    std::lock_guard<std::mutex> held(lock);
    auto next = first_ending_after(start);
    bool touches_ours = next != pieces.end() && next->first < end;
    if (bytes == 0 || (!touches_ours && is_pinned(start, bytes))) return false;
    start = word_start(start), end = word_start(end + WORD_BYTES - 1);
    try {
        for (char *at = start; at < end; at = first_ending_after(at)->second.end) {
            next = first_ending_after(at);
            if (next == pieces.end() || next->first > at)
                register_piece(at, next == pieces.end() ? end : std::min(next->first, end));
        }
    } catch (...) {
        add_pins(start, end, 0);
        throw;
    }
    add_pins(start, end, 1);
    return true;
}

void unpin(char *start, int64_t bytes) {
    std::lock_guard<std::mutex> held(lock);
    add_pins(word_start(start), word_start(start + bytes + WORD_BYTES - 1), -1);
}

/* One copy cannot cross the edge of a registered range. */
static int64_t bytes_to_edge(const void *address, int64_t limit) {
    char *start = static_cast<char *>(const_cast<void *>(address));
    std::lock_guard<std::mutex> held(lock);
    auto next = first_ending_after(start);
    if (next == pieces.end()) return limit;
    return std::min<int64_t>(limit, (next->first > start ? next->first : next->second.end) - start);
}

void transfer(const StreamGuard &stream, void *dst, const void *src, int64_t bytes) {
    for (int64_t done = 0, part; done < bytes; done += part) {
        void *dst_part = static_cast<char *>(dst) + done;
        const void *src_part = static_cast<const char *>(src) + done;
        part = bytes_to_edge(dst_part, bytes_to_edge(src_part, bytes - done));
        check(cudaMemcpyAsync(dst_part, src_part, part, cudaMemcpyDefault, stream.handle));
    }
}
