/* The context owns memory, the tape, the random stream and the error. One thread uses it at a time; contexts share
 * nothing.
 *
 * Errors are sticky. The context keeps the first one, the failed call gives a failed tensor, and until
 * gt_clear_error every call that computes, reads or writes values does nothing but fail too. So calls nest, and a
 * training step needs one check. Any function may fail with these, which the headers do not repeat:
 *   GT_ERROR_ARGUMENT  a NULL pointer, GT_NONE, a failed tensor, a malformed gt_dims, tensors of two contexts
 *   GT_ERROR_EXPIRED   a handle that has ended
 *   GT_ERROR_DTYPE     operands of two dtypes, or integers where the function does not say that it takes them
 *   GT_ERROR_SHAPE     shapes that do not fit as documented, an axis out of range, more than 2^56 elements
 *   GT_ERROR_MEMORY    the allocator or memory_limit refused */
#ifndef GRADTAPE_CONTEXT_H
#define GRADTAPE_CONTEXT_H

#include <gradtape/linkage.h>
#include <gradtape/version.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

GT_BEGIN_DECLS

typedef struct gt_context gt_context;

typedef enum {
    GT_OK,
    GT_ERROR_ARGUMENT,
    GT_ERROR_SHAPE,
    GT_ERROR_DTYPE,
    GT_ERROR_EXPIRED, /* a tensor, scope, optimizer, set or plan used after its end */
    GT_ERROR_GRAPH,   /* a gradient or a replay that would be wrong, as through a freed graph */
    GT_ERROR_MEMORY,
    GT_ERROR_IO,
    GT_ERROR_FORMAT,
    GT_ERROR_NOT_FINITE, /* see gt_set_anomaly_mode */
} gt_status;

/* `allocate` returns NULL to refuse. `release` gets the size that was asked for. Both run on the calling thread,
 * and must not call gradtape with this context or its tensors. */
typedef struct {
    void *(*allocate)(void *user, size_t size, size_t alignment);
    void (*release)(void *user, void *block, size_t size);
    void *user;
} gt_allocator;

typedef struct {
    int threads; /* 0: OpenMP's default. At most 256 are used */
    uint64_t seed;
    size_t memory_limit;    /* on all bytes held from the allocator; 0: none */
    gt_allocator allocator; /* zeroed: the C library's */
    /* Called for each new error, just before the failing call returns: a place for a log line or a breakpoint.
     * It may read the error, and must leave the context's tensors alone. */
    void (*on_error)(void *user, gt_status status, const char *message);
    void *on_error_user;
} gt_options;

typedef struct {
    size_t live_bytes, peak_bytes, cached_bytes; /* tensors, tape and scratch in use; their maximum; kept for reuse */
    uint64_t allocator_calls;                    /* calls of `allocate` so far */
    /* With gt_buffer_allocator, the least size in which the same calls succeed, with the same build, instruction set
     * and threads. They do in every larger size too. 0 with any other allocator. */
    size_t buffer_bytes;
} gt_memory;

/* NULL options: the defaults. Returns NULL, after calling on_error, without memory, for negative threads, and for an
 * allocator with only one of its functions. */
GT_API gt_context *gt_context_new(const gt_options *options);

/* Ends every tensor, scope, optimizer, set and plan of the context; none may be used afterwards. Accepts NULL.
 * From inside a closure, a hook or any other function of yours that it is running, it is GT_ERROR_ARGUMENT and
 * frees nothing. */
GT_API void gt_context_free(gt_context *ctx);

/* For gt_options.allocator: serves one context from `memory`, which also holds the allocator's own state. It needs no
 * heap, and joins the blocks that it gets back; gt_memory_usage tells how large it must be. `memory` may have any
 * alignment, and must outlive the context. After gt_context_free the allocator can serve another context, or the
 * memory anything else. With NULL or too little memory, gt_context_new fails with GT_ERROR_MEMORY. */
GT_API gt_allocator gt_buffer_allocator(void *memory, size_t size);

/* The standing error; GT_ERROR_ARGUMENT for a NULL context. */
GT_API gt_status gt_error(const gt_context *ctx);

/* Names the function and the values at fault; "" without an error. Valid until the error is cleared. */
GT_API const char *gt_error_message(const gt_context *ctx);

/* The status as it is written in C, such as "GT_ERROR_SHAPE"; "?" for a value that is no gt_status. */
GT_API const char *gt_status_name(gt_status status);

/* Resumes after an error. Failed tensors stay failed. */
GT_API void gt_clear_error(gt_context *ctx);

GT_API gt_memory gt_memory_usage(const gt_context *ctx);

/* Gives the cached blocks back to the allocator, as after one step that was far larger than the rest. */
GT_API void gt_release_cache(gt_context *ctx);

/* The kernels in use: "baseline" (SSE2 or NEON), "avx2" or "avx512". A new context takes the widest that the CPU
 * has, but none wider than the one that the environment variable GRADTAPE_ISA names. */
GT_API const char *gt_instruction_set(const gt_context *ctx);

/* For libraries that are built on gradtape: calls function(user) under the rules of gradtape's own callbacks. It cannot
 * free the context, end a scope that was open before it, or clear an error that stood before it. The scopes that it
 * leaves open end when it returns; its other new handles belong to the caller's scope. It runs even while an error
 * stands, and with a NULL context. A NULL function does nothing. */
GT_API void gt_run_callback(gt_context *ctx, void (*function)(void *user), void *user);

GT_END_DECLS

#endif
