/* An emulation of the parts of Metal and Foundation that fastkern uses, which holds it to their
 * documented rules.
 *
 * EMULATOR_THREADS, EMULATOR_SIMD_WIDTH and EMULATOR_BUFFER_BYTES set its limits, and
 * EMULATOR_REVERSE the order of the threads. A command buffer of more than
 * EMULATOR_WATCHDOG_THREADS fails, as a long one does on a Mac. EMULATOR_FAULT lists mishaps: see
 * has_fault below. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime.h"

typedef struct {
    const char *name;
    void (*run)(const invocation *);
    unsigned buffers; /* a bit for each index that it reads */
    bool needs_memory;
} shader_info;

/* Generated from the shaders: SHADERS, up to a NULL name, and SHADER_TEXT. */
#include "shader_table.h"

enum {
    SHARED_BYTES = 32 << 10,
    MOST_INLINE_BYTES = 4096,
    MOST_DISPATCHES = 32,
    COMPLETED = 4,
    FAILED = 5
};

/* For the tests to read. */
_Atomic int64_t emulator_copied_bytes, emulator_own_bytes, emulator_commits, emulator_most_threads;

bool is_available(const char *selector) {
    return strcmp(selector, "setMathMode:") != 0 || !has_fault("old system");
}

/* ---- Foundation ---- */

typedef struct {
    object base;
    const char *text;
} text_object;

static uintptr_t text_of(object *self, va_list arguments) {
    return (uintptr_t)((text_object *)self)->text;
}
static const class_info STRING = {"NSString instance", .methods = {{"UTF8String", text_of}}};

static uintptr_t wrap_text(const class_info *class, const char *text) {
    text_object *made = new_object(class, sizeof *made);
    made->text = text;
    return autorelease(made);
}

static uintptr_t describe(object *self, va_list arguments) {
    return wrap_text(&STRING, ((text_object *)self)->text);
}
static const class_info ERROR = {"NSError", .methods = {{"localizedDescription", describe}}};

static uintptr_t new_string(object *self, va_list arguments) {
    return wrap_text(&STRING, va_arg(arguments, const char *));
}
static const class_info STRING_CLASS = {"NSString",
                                        .methods = {{"stringWithUTF8String:", new_string}}};

/* ---- Shaders ---- */

typedef struct {
    object base;
    bool has_safe_math, has_version;
} options;

static uintptr_t set_math_mode(object *self, va_list arguments) {
    return ((options *)self)->has_safe_math = va_arg(arguments, long) == 0;
}
static uintptr_t set_fast_math(object *self, va_list arguments) {
    return ((options *)self)->has_safe_math = !(va_arg(arguments, int) & 1);
}
static uintptr_t set_version(object *self, va_list arguments) {
    return ((options *)self)->has_version = va_arg(arguments, size_t) >> 16 >= 2;
}
static const class_info OPTIONS = {"MTLCompileOptions instance",
                                   .methods = {{"setMathMode:", set_math_mode},
                                               {"setFastMathEnabled:", set_fast_math},
                                               {"setLanguageVersion:", set_version}}};

static uintptr_t new_options(object *self, va_list arguments) {
    return (uintptr_t)new_object(&OPTIONS, sizeof(options));
}
static const class_info OPTIONS_CLASS = {"MTLCompileOptions", .methods = {{"new", new_options}}};

object *const named_classes[] = {&(object){&STRING_CLASS, 1}, &(object){&OPTIONS_CLASS, 1}, NULL};

/* A function, or the pipeline made of it. */
typedef struct {
    object base;
    const shader_info *shader;
} shader_object;

static uintptr_t wrap_shader(const class_info *class, const shader_info *shader) {
    shader_object *made = new_object(class, sizeof *made);
    made->shader = shader;
    return (uintptr_t)made;
}

static uintptr_t most_threads(object *self, va_list arguments) {
    return setting("EMULATOR_THREADS", 832);
}
static uintptr_t simd_width(object *self, va_list arguments) {
    return setting("EMULATOR_SIMD_WIDTH", 32);
}
static uintptr_t zero(object *self, va_list arguments) { return 0; }
static const class_info FUNCTION = {.name = "MTLFunction"};
static const class_info PIPELINE = {"MTLComputePipelineState",
                                    .methods = {{"maxTotalThreadsPerThreadgroup", most_threads},
                                                {"threadExecutionWidth", simd_width},
                                                {"staticThreadgroupMemoryLength", zero}}};

static uintptr_t new_function(object *self, va_list arguments) {
    const text_object *name = take_object(arguments, &STRING);
    for (const shader_info *shader = SHADERS; shader->name; shader++)
        if (strcmp(shader->name, name->text) == 0) return wrap_shader(&FUNCTION, shader);
    return 0;
}

static const class_info LIBRARY = {"MTLLibrary",
                                   .methods = {{"newFunctionWithName:", new_function}}};

static uintptr_t new_library(object *self, va_list arguments) {
    const text_object *source = take_object(arguments, &STRING);
    const options *chosen = take_object(arguments, &OPTIONS);
    require(strcmp(source->text, SHADER_TEXT) == 0, "the source is that of the shaders that run");
    require(chosen->has_safe_math && chosen->has_version,
            "fast math is off, and the version is set");
    if (!has_fault("compiler")) return (uintptr_t)new_object(&LIBRARY, sizeof(object));
    *va_arg(arguments, uintptr_t *) = wrap_text(&ERROR, "program_source:1:1: error: planted");
    return 0;
}

static uintptr_t new_pipeline(object *self, va_list arguments) {
    return wrap_shader(&PIPELINE, ((shader_object *)take_object(arguments, &FUNCTION))->shader);
}

/* ---- Buffers ---- */

typedef struct {
    object base;
    char *contents, *mapping; /* the latter is NULL where the memory is the caller's */
    size_t mapped_bytes;
} buffer;

static void destroy_buffer(object *self) {
    if (((buffer *)self)->mapping)
        munmap(((buffer *)self)->mapping, ((buffer *)self)->mapped_bytes);
}

static uintptr_t contents_of(object *self, va_list arguments) {
    return (uintptr_t)((buffer *)self)->contents;
}
static const class_info BUFFER = {"MTLBuffer", destroy_buffer, {{"contents", contents_of}}};

static uintptr_t most_buffer_bytes(object *self, va_list arguments) {
    return setting("EMULATOR_BUFFER_BYTES", (size_t)1 << 34);
}

static size_t take_length(va_list arguments) {
    size_t bytes = va_arg(arguments, size_t);
    require(bytes > 0 && bytes <= most_buffer_bytes(NULL, arguments),
            "a buffer's length is within its limits");
    require(va_arg(arguments, size_t) == 0, "buffers have shared storage");
    return bytes;
}

/* It ends at a page that cannot be touched. */
static buffer *own_buffer(size_t bytes) {
    const size_t page = (size_t)getpagesize(), whole_pages = (bytes + page - 1) / page * page;
    if (has_fault("memory")) return NULL;
    buffer *made = new_object(&BUFFER, sizeof *made);
    made->mapped_bytes = whole_pages + page;
    made->mapping =
        mmap(NULL, made->mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(made->mapping + whole_pages, page, PROT_NONE);
    made->contents = made->mapping + whole_pages - (bytes + 15) / 16 * 16;
    emulator_own_bytes += (int64_t)bytes;
    return made;
}

static uintptr_t new_empty_buffer(object *self, va_list arguments) {
    return (uintptr_t)own_buffer(take_length(arguments));
}

static uintptr_t new_copied_buffer(object *self, va_list arguments) {
    const void *contents = va_arg(arguments, const void *);
    size_t bytes = take_length(arguments);
    buffer *made = own_buffer(bytes);
    if (made) memcpy(made->contents, contents, bytes);
    emulator_copied_bytes += (int64_t)bytes;
    return (uintptr_t)made;
}

static uintptr_t new_shared_buffer(object *self, va_list arguments) {
    char *contents = va_arg(arguments, char *);
    require(((uintptr_t)contents | take_length(arguments)) % (size_t)getpagesize() == 0,
            "a no-copy buffer is whole pages");
    require(va_arg(arguments, void *) == NULL, "the host's memory has no deallocator");
    if (has_fault("no sharing")) return 0;
    buffer *made = new_object(&BUFFER, sizeof *made);
    made->contents = contents;
    return (uintptr_t)made;
}

/* ---- Commands ---- */

typedef struct {
    const shader_info *shader;
    _Alignas(16) char bytes[MOST_INLINE_BYTES];
    bool has_bytes;
    buffer *buffers[BUFFER_SLOTS];
    size_t shared_bytes, groups, threads;
} dispatch;

typedef struct {
    object base;
    dispatch *dispatches; /* the one after the last is being set up */
    int count;
    enum { NEW, ENCODING, ENCODED, COMMITTED, DONE } phase;
    bool has_failed;
} commands;

typedef struct {
    object base;
    commands *owner;
} encoder;

static dispatch *next_dispatch(object *self) {
    commands *owner = ((encoder *)self)->owner;
    require(owner->phase == ENCODING && owner->count + 1 < MOST_DISPATCHES,
            "an encoder is used only until it ends");
    return &owner->dispatches[owner->count];
}

static uintptr_t set_pipeline(object *self, va_list arguments) {
    next_dispatch(self)->shader = ((shader_object *)take_object(arguments, &PIPELINE))->shader;
    return 0;
}

static uintptr_t set_bytes(object *self, va_list arguments) {
    const void *bytes = va_arg(arguments, const void *);
    size_t length = va_arg(arguments, size_t);
    require(length <= MOST_INLINE_BYTES && va_arg(arguments, size_t) == 0,
            "the arguments are at most 4 KiB, at index 0");
    memcpy(next_dispatch(self)->bytes, bytes, length);
    return next_dispatch(self)->has_bytes = true;
}

static uintptr_t set_buffer(object *self, va_list arguments) {
    buffer *given = take_object(arguments, &BUFFER);
    size_t offset = va_arg(arguments, size_t), index = va_arg(arguments, size_t);
    require(offset == 0 && index < BUFFER_SLOTS, "buffers are bound whole");
    next_dispatch(self)->buffers[index] = given;
    return 0;
}

static uintptr_t set_memory(object *self, va_list arguments) {
    size_t bytes = next_dispatch(self)->shared_bytes = va_arg(arguments, size_t);
    require(bytes % 16 == 0 && bytes <= SHARED_BYTES && va_arg(arguments, size_t) == 0,
            "threadgroup memory is a multiple of 16 bytes, up to 32 KiB");
    return 0;
}

static uintptr_t add_dispatch(object *self, va_list arguments) {
    typedef struct {
        size_t width, height, depth;
    } size;
    dispatch *work = next_dispatch(self);
    const size groups = va_arg(arguments, size), threads = va_arg(arguments, size);
    require(groups.width > 0 && groups.height * groups.depth * threads.height * threads.depth == 1,
            "a grid is one line, and not empty");
    require(threads.width > 0 && threads.width <= most_threads(self, arguments),
            "a threadgroup is within the pipeline's limit");
    require(work->shader && work->has_bytes &&
                work->shader->needs_memory == (work->shared_bytes > 0),
            "a dispatch has its pipeline, arguments and memory");
    for (int i = 1; i < BUFFER_SLOTS; i++)
        require((work->shader->buffers >> i & 1) == (work->buffers[i] != NULL),
                "each buffer of the shader is bound");
    for (int i = 1; i < BUFFER_SLOTS; i++)
        for (int other = 1; other < i; other++)
            require(!work->buffers[i] || work->buffers[i] != work->buffers[other],
                    "no buffer is bound to two arguments");
    work->groups = groups.width, work->threads = threads.width;
    if ((int64_t)threads.width > emulator_most_threads)
        emulator_most_threads = (int64_t)threads.width;
    return (uintptr_t)((encoder *)self)->owner->count++;
}

static uintptr_t end_encoding(object *self, va_list arguments) {
    return next_dispatch(self), ((encoder *)self)->owner->phase = ENCODED;
}
static void destroy_encoder(object *self) {
    require(((encoder *)self)->owner->phase != ENCODING, "encoding is always ended");
}

static const class_info ENCODER = {"MTLComputeCommandEncoder",
                                   destroy_encoder,
                                   {{"setComputePipelineState:", set_pipeline},
                                    {"setBytes:length:atIndex:", set_bytes},
                                    {"setBuffer:offset:atIndex:", set_buffer},
                                    {"setThreadgroupMemoryLength:atIndex:", set_memory},
                                    {"dispatchThreadgroups:threadsPerThreadgroup:", add_dispatch},
                                    {"endEncoding", end_encoding}}};

static void advance(object *self, unsigned from, const char *rule) {
    require(((commands *)self)->phase++ == from, rule);
}

static uintptr_t new_encoder(object *self, va_list arguments) {
    advance(self, NEW, "a command buffer has one encoder");
    encoder *made = new_object(&ENCODER, sizeof *made);
    made->owner = (commands *)self;
    return autorelease(made);
}

static uintptr_t commit(object *self, va_list arguments) {
    return advance(self, ENCODED, "encoding ends before the commit"), (uintptr_t)emulator_commits++;
}

/* The work is done only now, so that results which are read too early are wrong. */
static uintptr_t wait_until_completed(object *self, va_list arguments) {
    static pthread_mutex_t fibers_lock = PTHREAD_MUTEX_INITIALIZER;
    commands *list = (commands *)self;
    advance(self, COMMITTED, "only committed work is waited for");
    size_t threads = 0;
    for (int i = 0; i < list->count; i++)
        threads += list->dispatches[i].groups * list->dispatches[i].threads;
    list->has_failed =
        has_fault("execution") || threads > setting("EMULATOR_WATCHDOG_THREADS", SIZE_MAX);
    pthread_mutex_lock(&fibers_lock);
    for (const dispatch *work = list->dispatches;
         work < list->dispatches + list->count && !list->has_failed; work++) {
        invocation given = {{(unsigned long)work->bytes},
                            .threads_per_threadgroup = (unsigned)work->threads,
                            .threads_per_simdgroup = (unsigned)simd_width(self, arguments)};
        for (int i = 1; i < BUFFER_SLOTS && work->buffers[i]; i++)
            given.buffer[i] = (unsigned long)work->buffers[i]->contents;
        run_threadgroups(work->shader->run, given, work->groups, work->shared_bytes,
                         setting("EMULATOR_REVERSE", 0));
    }
    return (uintptr_t)pthread_mutex_unlock(&fibers_lock);
}

static uintptr_t status_of(object *self, va_list arguments) {
    return ((commands *)self)->phase != DONE ? 0
           : ((commands *)self)->has_failed  ? FAILED
                                             : COMPLETED;
}
static uintptr_t error_of(object *self, va_list arguments) {
    return ((commands *)self)->has_failed ? wrap_text(&ERROR, "a planted GPU fault") : 0;
}
static void destroy_commands(object *self) { free(((commands *)self)->dispatches); }

static const class_info COMMANDS = {"MTLCommandBuffer",
                                    destroy_commands,
                                    {{"computeCommandEncoder", new_encoder},
                                     {"commit", commit},
                                     {"waitUntilCompleted", wait_until_completed},
                                     {"status", status_of},
                                     {"error", error_of}}};

static uintptr_t new_commands(object *self, va_list arguments) {
    commands *made = new_object(&COMMANDS, sizeof *made);
    made->dispatches = calloc(MOST_DISPATCHES, sizeof(dispatch));
    return autorelease(made);
}

static const class_info QUEUE = {"MTLCommandQueue", .methods = {{"commandBuffer", new_commands}}};

/* ---- The device ---- */

static uintptr_t name_of(object *self, va_list arguments) {
    return wrap_text(&STRING, "Emulated GPU");
}
static uintptr_t is_unified(object *self, va_list arguments) { return !has_fault("discrete"); }
static uintptr_t working_bytes(object *self, va_list arguments) { return (size_t)1 << 33; }
static uintptr_t shared_bytes(object *self, va_list arguments) { return SHARED_BYTES; }
static uintptr_t new_queue(object *self, va_list arguments) {
    return (uintptr_t)new_object(&QUEUE, sizeof(object));
}

static const class_info DEVICE = {
    "MTLDevice",
    .methods = {{"name", name_of},
                {"hasUnifiedMemory", is_unified},
                {"recommendedMaxWorkingSetSize", working_bytes},
                {"maxBufferLength", most_buffer_bytes},
                {"maxThreadgroupMemoryLength", shared_bytes},
                {"newCommandQueue", new_queue},
                {"newLibraryWithSource:options:error:", new_library},
                {"newComputePipelineStateWithFunction:error:", new_pipeline},
                {"newBufferWithLength:options:", new_empty_buffer},
                {"newBufferWithBytes:length:options:", new_copied_buffer},
                {"newBufferWithBytesNoCopy:length:options:deallocator:", new_shared_buffer}}};

static uintptr_t count_devices(object *self, va_list arguments) { return !has_fault("no device"); }

static uintptr_t device_at(object *self, va_list arguments) {
    require(va_arg(arguments, size_t) < count_devices(self, arguments),
            "an index is within its array");
    return autorelease(new_object(&DEVICE, sizeof(object)));
}

static const class_info DEVICE_ARRAY = {
    "NSArray", .methods = {{"count", count_devices}, {"objectAtIndex:", device_at}}};

object *MTLCreateSystemDefaultDevice(void) {
    require(getpid() == (pid_t)setting("EMULATOR_PROCESS", (size_t)getpid()),
            "a forked child does not use Objective-C");
    return has_fault("no default") || has_fault("no device") ? NULL
                                                             : new_object(&DEVICE, sizeof(object));
}
object *MTLCopyAllDevices(void) { return new_object(&DEVICE_ARRAY, sizeof(object)); }
