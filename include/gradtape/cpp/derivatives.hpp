// Part of gradtape.hpp: derivatives of templated code, as plain values.
//
// f takes a const std::vector<gt::scalar> &, and may use the context's tensors. It runs once, with recording on, in a
// scope of its own. Leaves' gradients are left alone. What does not depend on an input has a derivative of 0.
// An error stops the program as a failed read of a gt::scalar does.
#ifndef GRADTAPE_CPP_DERIVATIVES_HPP
#define GRADTAPE_CPP_DERIVATIVES_HPP

#include <gradtape/cpp/scalar.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace gt {

struct gradient_result {
    double value;
    std::vector<double> gradient;
};

struct jacobian_result {
    std::vector<double> values;
    std::vector<std::vector<double>> jacobian; // [output][input]
};

struct hessian_result {
    double value;
    std::vector<double> gradient;
    std::vector<std::vector<double>> hessian;
};

inline namespace GT_EXCEPTION_MODE {

// Not for users: the inputs of one call, and the passes that lead to them.
class differentiation {
  public:
    using rows = std::vector<std::vector<double>>;

    differentiation(gt_context *ctx, const std::vector<double> &at)
        : ctx_(ctx), scope_(ctx), leaf_(leaf_of(ctx, at)), inputs_(to_scalars(leaf_)) {}

    const std::vector<scalar> &inputs() const noexcept { return inputs_; }

    // An error that f left standing counts, even if its result is a constant.
    double value_of(const scalar &y) const {
        const double value = y.value();
        stop::on_error(ctx_);
        return value;
    }

    std::vector<double> gradient_of(const scalar &y, unsigned flags) const {
        const scope temporaries(ctx_);
        const gt_tensor output = to_tensor(ctx_, y);
        if (!gt_requires_grad(output)) return read(gt_full(ctx_, GT_F64, gt_shape(leaf_), 0));
        gt_tensor gradient{};
        gt_gradients(output, GT_NONE, &leaf_, 1, &gradient, flags | GT_ALLOW_UNUSED);
        return read(gradient);
    }

    // Each entry by itself, so that none has the history of another.
    std::vector<scalar> recorded_gradient_of(const scalar &y) const {
        const gt_tensor output = to_tensor(ctx_, y);
        if (!gt_requires_grad(output) || inputs_.empty()) return std::vector<scalar>(inputs_.size());
        std::vector<gt_tensor> inputs;
        for (const scalar &x : inputs_) {
            inputs.push_back(static_cast<gt_tensor>(x));
        }
        std::vector<gt_tensor> gradient(inputs.size());
        gt_gradients(output, GT_NONE, inputs.data(), static_cast<int>(inputs.size()), gradient.data(),
                     GT_CREATE_GRAPH | GT_ALLOW_UNUSED);
        stop::on_error(ctx_);
        return {gradient.begin(), gradient.end()};
    }

    // A pass for each output walks only what that output depends on, and gt_jacobian's for each input walks everything.
    // So the first way is at worst outputs / inputs times as slow, and the second `inputs` times; this takes the lesser
    // risk. In the second, 0 times one infinite slope can spread NaN to other entries.
    rows jacobian_of(const std::vector<scalar> &y) const {
        if (!inputs_.empty() && y.size() / inputs_.size() > inputs_.size()) {
            const std::vector<double> all = whole_jacobian_of(y);
            if (std::none_of(all.begin(), all.end(), [](double entry) { return std::isnan(entry); })) return split(all);
        }
        rows result;
        for (const scalar &output : y) {
            result.push_back(gradient_of(output, GT_RETAIN_GRAPH));
        }
        return result;
    }

  private:
    static gt_tensor leaf_of(gt_context *ctx, const std::vector<double> &at) noexcept {
        const gt_dims shape = GT_DIMS(at.size());
        return gt_require_grad(at.empty() ? gt_empty(ctx, GT_F64, shape) : gt_from_data(ctx, GT_F64, shape, at.data()));
    }

    std::vector<double> read(gt_tensor t) const {
        std::vector<double> values(static_cast<std::size_t>(gt_numel(t)));
        if (!values.empty()) gt_read(t, GT_F64, values.data(), static_cast<std::int64_t>(values.size()));
        stop::on_error(ctx_);
        return values;
    }

    std::vector<double> whole_jacobian_of(const std::vector<scalar> &y) const {
        const scope temporaries(ctx_);
        const gt_tensor outputs = to_tensor(ctx_, y);
        if (!gt_requires_grad(outputs)) return read(gt_full(ctx_, GT_F64, GT_DIMS(y.size(), inputs_.size()), 0));
        return read(gt_jacobian(outputs, leaf_, GT_ALLOW_UNUSED));
    }

    rows split(const std::vector<double> &all) const {
        const auto width = static_cast<std::ptrdiff_t>(inputs_.size());
        rows result;
        for (auto row = all.begin(); row != all.end(); row += width) {
            result.emplace_back(row, row + width);
        }
        return result;
    }

    gt_context *ctx_;
    enable_grad scope_;
    gt_tensor leaf_;
    std::vector<scalar> inputs_;
};

// f returns a gt::scalar, or what converts to one.
template <typename Function> gradient_result gradient(gt_context *ctx, Function &&f, const std::vector<double> &at) {
    const differentiation d(ctx, at);
    const scalar y = std::forward<Function>(f)(d.inputs());
    return {d.value_of(y), d.gradient_of(y, 0)};
}

template <typename Function> hessian_result hessian(gt_context *ctx, Function &&f, const std::vector<double> &at) {
    const differentiation d(ctx, at);
    const scalar y = std::forward<Function>(f)(d.inputs());
    hessian_result result{d.value_of(y), {}, {}};
    const std::vector<scalar> slopes = d.recorded_gradient_of(y);
    for (const scalar &slope : slopes) {
        result.gradient.push_back(slope.value());
    }
    result.hessian = d.jacobian_of(slopes);
    return result;
}

// f returns any range of them.
template <typename Function> jacobian_result jacobian(gt_context *ctx, Function &&f, const std::vector<double> &at) {
    const differentiation d(ctx, at);
    jacobian_result result;
    std::vector<scalar> y;
    for (const auto &output : std::forward<Function>(f)(d.inputs())) {
        y.emplace_back(output);
        result.values.push_back(y.back().value());
    }
    stop::on_error(ctx);
    result.jacobian = d.jacobian_of(y);
    return result;
}

} // namespace GT_EXCEPTION_MODE
} // namespace gt

#endif
