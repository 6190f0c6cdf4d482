// Part of gradtape.hpp: classes that end a context, a scope or a handle when they end themselves.
#ifndef GRADTAPE_CPP_OWNERS_HPP
#define GRADTAPE_CPP_OWNERS_HPP

#include <gradtape/gradtape.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>
#include <utility>

namespace gt {

namespace detail {

// Tells a kept tensor whether its gt::context has ended. Records are reused and never freed, so they need no lock.
struct context_record {
    std::atomic<gt_context *> ctx{nullptr};      // NULL while it is free
    std::atomic<std::size_t> generation{0};      // rises when its context ends
    std::atomic<context_record *> next{nullptr}; // for contexts with the same hash
};

constexpr std::size_t record_chains = 61; // a prime, as addresses are aligned

// Each shared library has its own, as a variable that they shared would keep dlclose from unloading them.
#if defined(__GNUC__) && !defined(_WIN32)
__attribute__((visibility("hidden")))
#endif
inline context_record context_records[record_chains];

inline context_record *first_record_for(const gt_context *ctx) noexcept {
    return &context_records[reinterpret_cast<std::uintptr_t>(ctx) % record_chains];
}

// NULL without memory.
inline context_record *claim_record(gt_context *ctx) noexcept {
    context_record *first = first_record_for(ctx);
    for (context_record *record = first; record; record = record->next) {
        gt_context *none = nullptr;
        if (record->ctx.compare_exchange_strong(none, ctx)) return record;
    }
    context_record *added = new (std::nothrow) context_record;
    if (!added) return nullptr;
    added->ctx = ctx;
    context_record *second = first->next;
    do {
        added->next = second;
    } while (!first->next.compare_exchange_weak(second, added));
    return added;
}

// Watches a context for its end. It cannot see that of one which no gt::context owns.
class context_watch {
  public:
    context_watch() = default;

    explicit context_watch(const gt_context *ctx) noexcept : record_(ctx ? first_record_for(ctx) : nullptr) {
        while (record_ && record_->ctx != ctx) {
            record_ = record_->next;
        }
        if (record_) generation_ = record_->generation;
    }

    bool has_ended() const noexcept { return record_ && record_->generation != generation_; }

  private:
    const context_record *record_ = nullptr;
    std::size_t generation_ = 0;
};

} // namespace detail

// Owns a gt_context, and converts to it. If none could be made it holds NULL, with which every call fails.
class context {
  public:
    [[nodiscard]] explicit context(const gt_options &options = {}) {
        gt_context *ctx = gt_context_new(&options);
        if (ctx) record_ = detail::claim_record(ctx);
        if (!record_) gt_context_free(ctx);
    }

    context(context &&other) noexcept : record_(std::exchange(other.record_, nullptr)) {}

    // The old context ends with `other`, so that the members that are assigned after this one can still use it.
    context &operator=(context &&other) noexcept {
        std::swap(record_, other.record_);
        return *this;
    }

    ~context() {
        if (!record_) return;
        record_->generation++;
        gt_context_free(record_->ctx.exchange(nullptr));
    }

    gt_context *get() const &noexcept { return record_ ? record_->ctx.load() : nullptr; }
    operator gt_context *() const &noexcept { return get(); }

    // A temporary's pointer would dangle.
    gt_context *get() const && = delete;
    operator gt_context *() const && = delete;

    friend void gt_context_free(const context &) = delete; // the destructor would free it again

  private:
    detail::context_record *record_ = nullptr;
};

// Owns a handle that is in no scope, for members and for state that outlasts a step. It converts to that handle, which
// ends when it is assigned to or destroyed. A copy is another handle to the same tensor. If its gt::context ends first,
// it becomes a failed tensor.
class kept {
  public:
    kept() = default;
    kept(gt_tensor t) noexcept : handle_(gt_keep(t)), watch_(gt_context_of(t)) {}
    kept(const kept &other) noexcept : handle_(gt_keep(other)), watch_(other.watch_) {}
    kept(kept &&other) noexcept { swap(other); }
    ~kept() { gt_release(*this); }

    kept &operator=(kept other) noexcept {
        swap(other);
        return *this;
    }

    // A result that has just failed leaves the old tensor in place, and its error stands. A template, so that `= {}`
    // has one meaning.
    template <typename Tensor, std::enable_if_t<std::is_same_v<Tensor, gt_tensor>, int> = 0>
    kept &operator=(Tensor t) noexcept {
        kept other(t);
        gt_context *ctx = gt_context_of(t);
        const bool has_just_failed = gt_is_failed(other) && ctx && gt_error(ctx) != GT_OK;
        if (!has_just_failed || gt_is_none(*this)) swap(other);
        return *this;
    }

    operator gt_tensor() const noexcept {
        return watch_.has_ended() ? gt_detach(GT_NONE) : handle_; // the first fails, in no context
    }

  private:
    void swap(kept &other) noexcept {
        std::swap(handle_, other.handle_);
        std::swap(watch_, other.watch_);
    }

    gt_tensor handle_{};
    detail::context_watch watch_;
};

namespace detail {

// A handle for the caller. A gt::kept may end before the caller reads it, so it gives a view in the innermost scope.
inline gt_tensor returned(gt_tensor t) noexcept { return t; }

inline gt_tensor returned(const kept &t) noexcept {
    if (gt_is_none(t)) return GT_NONE;
    const gt_scope recording = gt_enable_grad_begin(gt_context_of(t));
    return gt_scope_return(recording, gt_expand(t, gt_shape(t)));
}

} // namespace detail

// Ends the handles that are made while it lives. Its context must outlive it.
class scope {
  public:
    [[nodiscard]] explicit scope(gt_context *ctx) noexcept : scope_(gt_scope_begin(ctx)) {}
    scope(const scope &) = delete;
    scope &operator=(const scope &) = delete;
    ~scope() { gt_scope_end(scope_); }

    // Hands t to the scope around this one: `return scope.escape(result);`
    gt_tensor escape(gt_tensor t) const noexcept { return gt_escape(scope_, t); }

    // The same with a view of t, which has its history and outlasts it.
    gt_tensor escape(const kept &t) const noexcept { return escape(detail::returned(t)); }

    // The same for a gt::scalar.
    template <typename Scalar> auto escape(const Scalar &x) const -> decltype(x.escaped_from(*this)) {
        return x.escaped_from(*this);
    }

  protected:
    explicit scope(gt_scope begun) noexcept : scope_(begun) {}

  private:
    gt_scope scope_;
};

// Scopes in which recording is off, and on again.
struct no_grad : scope {
    [[nodiscard]] explicit no_grad(gt_context *ctx) noexcept : scope(gt_no_grad_begin(ctx)) {}
};

struct enable_grad : scope {
    [[nodiscard]] explicit enable_grad(gt_context *ctx) noexcept : scope(gt_enable_grad_begin(ctx)) {}
};

} // namespace gt

#endif
