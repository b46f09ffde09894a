# The C core is linked into this module alone; the families reach it through these.
from libc.stddef cimport ptrdiff_t

from fastkern._core.call cimport fk_array, fk_call, fk_gpu_plugin, fk_status


cdef int run(const fk_call *call, ptrdiff_t nbytes) except -1
cdef int run_many(const fk_call *calls, fk_status *statuses, ptrdiff_t count,
                  ptrdiff_t *position) except -1
cdef void record_numpy_route(const char *reason) noexcept
cdef void record_dask_route() noexcept
cdef void record_idle_route(bint on_gpu, const char *reason) noexcept
cdef const fk_gpu_plugin *gpu_for_arrays() except NULL
cdef int check_gpu(fk_status status, const char *message) except -1
cdef object bfloat16_stand_in()
cdef int refuse_stand_in() except -1
cdef bint is_memmap(a) noexcept
cdef bint may_overlap(const fk_array *a, const fk_array *b) noexcept
cdef bint may_overlap_itself(const fk_array *array) noexcept
cdef void prefer_huge_pages(void *start, ptrdiff_t nbytes) noexcept
