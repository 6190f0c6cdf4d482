// Part of gradtape.hpp: classes that end a context, a scope or a handle when they end themselves.
#ifndef GRADTAPE_CPP_OWNERS_HPP
#define GRADTAPE_CPP_OWNERS_HPP

#include <gradtape/gradtape.h>

#include <atomic>
#include <map>
#include <memory>
#include <type_traits>
#include <utility>

namespace gt {

namespace detail {

// Tells whether a context has ended, if a gt::context owned it.
struct lifetime {
    std::weak_ptr<gt_context> owner;
    bool has_owner = false;

    bool has_ended() const noexcept { return has_owner && owner.expired(); }
};

// Leads from a tensor's context to the gt::context that owns it.
class context_list {
  public:
    void add(const std::shared_ptr<gt_context> &ctx) {
        const guard locked(busy_);
        owned_[ctx.get()] = ctx;
    }

    void remove(gt_context *ctx) noexcept {
        const guard locked(busy_);
        owned_.erase(ctx);
    }

    lifetime lifetime_of(gt_context *ctx) noexcept {
        const guard locked(busy_);
        const auto found = owned_.find(ctx);
        return found == owned_.end() ? lifetime{} : lifetime{found->second, true};
    }

  private:
    // Bare metal has no std::mutex.
    struct guard {
        explicit guard(std::atomic_flag &flag) noexcept : held(flag) {
            while (held.test_and_set(std::memory_order_acquire)) {
            }
        }
        ~guard() { held.clear(std::memory_order_release); }

        std::atomic_flag &held;
    };

    std::atomic_flag busy_ = ATOMIC_FLAG_INIT;
    std::map<gt_context *, std::weak_ptr<gt_context>> owned_;
};

// Each shared library has its own, as a variable that they shared would keep dlclose from unloading them.
#if defined(__GNUC__) && !defined(_WIN32)
__attribute__((visibility("hidden")))
#endif
inline context_list contexts;

} // namespace detail

// Owns a gt_context, and converts to it. If none could be made it holds NULL, with which every call fails.
class context {
  public:
    [[nodiscard]] explicit context(const gt_options &options = {})
        : ctx_(gt_context_new(&options), [list = &detail::contexts](gt_context *ctx) {
              list->remove(ctx);
              gt_context_free(ctx);
          }) {
        if (ctx_) detail::contexts.add(ctx_);
    }

    context(context &&other) noexcept = default;

    // The old context ends with `other`, so that the members that are assigned after this one can still use it.
    context &operator=(context &&other) noexcept {
        ctx_.swap(other.ctx_);
        return *this;
    }

    gt_context *get() const &noexcept { return ctx_.get(); }
    operator gt_context *() const &noexcept { return get(); }

    // A temporary's pointer would dangle.
    gt_context *get() const && = delete;
    operator gt_context *() const && = delete;

    friend void gt_context_free(const context &) = delete; // the destructor would free it again

  private:
    std::shared_ptr<gt_context> ctx_; // the only owner; kept tensors watch it
};

// Owns a handle that is in no scope, for members and for state that outlasts a step. It converts to that handle, which
// ends when it is assigned to or destroyed. A copy is another handle to the same tensor. If its gt::context ends first,
// it becomes a failed tensor.
class kept {
  public:
    kept() = default;
    kept(gt_tensor t) noexcept : handle_(gt_keep(t)), lifetime_(detail::contexts.lifetime_of(gt_context_of(t))) {}
    kept(const kept &other) noexcept : handle_(gt_keep(other)), lifetime_(other.lifetime_) {}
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
        return lifetime_.has_ended() ? gt_detach(GT_NONE) : handle_; // the first fails, in no context
    }

  private:
    void swap(kept &other) noexcept {
        std::swap(handle_, other.handle_);
        std::swap(lifetime_, other.lifetime_);
    }

    gt_tensor handle_{};
    detail::lifetime lifetime_;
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
