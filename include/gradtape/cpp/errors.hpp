// Part of gradtape.hpp: errors as exceptions, and exceptions that cross the library.
#ifndef GRADTAPE_CPP_ERRORS_HPP
#define GRADTAPE_CPP_ERRORS_HPP

#include <gradtape/gradtape.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <new>
#include <stdexcept>
#include <utility>

// What depends on exceptions lies in a namespace of this name, so that one program may hold both forms.
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define GT_HAS_EXCEPTIONS
#define GT_EXCEPTION_MODE with_exceptions
#else
#define GT_EXCEPTION_MODE without_exceptions
#endif

namespace gt {

#ifdef GT_HAS_EXCEPTIONS

// An error of gradtape's; what() is its message.
class error : public std::runtime_error {
  public:
    error(gt_status status, const char *message) : std::runtime_error(message), status_(status) {}

    gt_status status() const noexcept { return status_; }

  private:
    gt_status status_;
};

namespace detail {

// The newest exception that left a callback on this thread. It waits here while the library returns, in the usual way,
// with the error that stands for it. It allocates nothing, as it may be a std::bad_alloc.
class carried_exception {
  public:
    enum class origin { library, host };

    static void hold(gt_context *ctx, origin from, gt_status status, const char *what) noexcept {
        carried_exception &c = of_this_thread();
        if (c.stands_in(ctx)) return; // the first one wins, as the first error does
        gt_fail(ctx, status, "a callback threw an exception: %s", what);
        c.exception_ = std::current_exception();
        c.ctx_ = ctx;
        if (from == origin::host && !c.first_of_host_) c.first_of_host_ = c.exception_;
        std::snprintf(c.message_, sizeof c.message_, "%s", gt_error_message(ctx));
    }

    static void rethrow(gt_context *ctx) {
        carried_exception &c = of_this_thread();
        if (!c.stands_in(ctx)) return;
        gt_clear_error(ctx);
        c.first_of_host_ = nullptr;
        std::rethrow_exception(std::exchange(c.exception_, nullptr));
    }

    // For the host's own exceptions whose errors were cleared, between these two calls, before anything threw them.
    static void forget_cleared() noexcept { of_this_thread().first_of_host_ = nullptr; }

    static void rethrow_cleared() {
        const std::exception_ptr cleared = std::exchange(of_this_thread().first_of_host_, nullptr);
        if (cleared) std::rethrow_exception(cleared);
    }

  private:
    static carried_exception &of_this_thread() noexcept {
        thread_local carried_exception instance;
        return instance;
    }

    // False once gt_clear_error has dropped the error.
    bool stands_in(const gt_context *ctx) const noexcept {
        return exception_ && ctx_ == ctx && gt_error(ctx) != GT_OK &&
               std::strncmp(message_, gt_error_message(ctx), sizeof message_ - 1) == 0;
    }

    std::exception_ptr exception_;
    std::exception_ptr first_of_host_;
    const gt_context *ctx_ = nullptr;
    char message_[256] = {};
};

} // namespace detail

inline namespace GT_EXCEPTION_MODE {

// For a callback of your own making: calls f(), and turns an exception that leaves it into the context's error. No
// exception may unwind through gradtape.
template <typename Function> void carry(gt_context *ctx, Function &&f) noexcept {
    using carried = detail::carried_exception;
    try {
        std::forward<Function>(f)();
    } catch (const error &e) {
        carried::hold(ctx, carried::origin::library, e.status(), e.what());
    } catch (const std::bad_alloc &e) {
        carried::hold(ctx, carried::origin::host, GT_ERROR_MEMORY, e.what());
    } catch (const std::exception &e) {
        carried::hold(ctx, carried::origin::host, GT_ERROR_ARGUMENT, e.what());
    } catch (...) {
        carried::hold(ctx, carried::origin::host, GT_ERROR_ARGUMENT, "not a std::exception");
    }
}

// If the standing error is a carried exception, clears it and throws that. Leaves any other error standing.
inline void rethrow(gt_context *ctx) { detail::carried_exception::rethrow(ctx); }

// If an error stands, clears it and throws: the exception that was carried, or else a gt::error.
inline void check(gt_context *ctx) {
    rethrow(ctx);
    const gt_status status = gt_error(ctx);
    if (status == GT_OK) return;
    const std::exception_ptr thrown = std::make_exception_ptr(error(status, gt_error_message(ctx)));
    gt_clear_error(ctx);
    std::rethrow_exception(thrown);
}

// Returns t if it is usable and no error stands, and throws otherwise.
inline gt_tensor check(gt_tensor t) {
    if (!gt_context_of(t)) throw error(GT_ERROR_ARGUMENT, "gt::check: got GT_NONE, or a result without a context");
    gt_numel(t); // reports a handle that has failed or ended
    check(gt_context_of(t));
    return t;
}

// Not for users: for a call that can neither go on nor return a failed tensor.
namespace stop {
[[noreturn]] inline void with(const char *message) { throw error(GT_ERROR_ARGUMENT, message); }
inline void on_error(gt_context *ctx) { check(ctx); }
} // namespace stop

#else

inline namespace GT_EXCEPTION_MODE {

template <typename Function> void carry(gt_context *, Function &&f) noexcept { std::forward<Function>(f)(); }
inline void rethrow(gt_context *) {}

namespace stop {

[[noreturn]] inline void with(const char *message) {
    std::fprintf(stderr, "%s\n", message);
    std::abort();
}

inline void on_error(gt_context *ctx) {
    if (gt_error(ctx) != GT_OK) with(gt_error_message(ctx));
}

} // namespace stop

#endif

} // namespace GT_EXCEPTION_MODE
} // namespace gt

#endif
