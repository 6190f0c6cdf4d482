// The models of torch_peer.py and models_peer.py on libtorch, without Python: libtorch_peer THREADS SECONDS
// It reads names from its input, and answers each with NAME MICROSECONDS. compare.py builds it.
#include <torch/torch.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <map>

using torch::Tensor;
using Step = std::function<void()>;
using Layer = std::function<Tensor(const Tensor &)>;

namespace {

// Makes layers, and keeps their parameters.
struct Model {
    std::vector<Tensor> params;
    torch::MemoryFormat layout = torch::MemoryFormat::Contiguous;

    Tensor add(const Tensor &values) {
        params.push_back(values.dim() == 4 ? values.contiguous(layout) : values);
        return params.back().requires_grad_();
    }

    Tensor weight(torch::IntArrayRef shape) {
        const Tensor values = torch::empty(shape);
        const double bound = 1 / std::sqrt(values.numel() / shape[0]);
        return add(values.uniform_(-bound, bound));
    }

    Tensor bias(int64_t width) { return add(torch::zeros(width)); }

    Layer linear(int64_t inputs, int64_t outputs, bool has_bias = true) {
        return [w = weight({outputs, inputs}), b = has_bias ? bias(outputs) : Tensor()](const Tensor &x) {
            return torch::linear(x, w, b);
        };
    }

    Layer conv(int64_t inputs, int64_t outputs) {
        return [w = weight({outputs, inputs, 3, 3}), b = bias(outputs)](const Tensor &x) {
            return torch::conv2d(x, w, b, 1, 1);
        };
    }

    Layer conv_norm(int64_t inputs, int64_t outputs, int64_t size, int64_t stride = 1, int64_t groups = 1) {
        const Tensor w = weight({outputs, inputs / groups, size, size});
        const Tensor scale = add(torch::ones(outputs));
        const Tensor shift = bias(outputs);
        const Tensor mean = torch::zeros(outputs);
        const Tensor variance = torch::ones(outputs);
        return [=](const Tensor &x) {
            const Tensor y = torch::conv2d(x, w, Tensor(), stride, size / 2, 1, groups);
            return torch::batch_norm(y, scale, shift, mean, variance, true, 0.1, 1e-5, false);
        };
    }

    Layer layer_norm(int64_t width) {
        return [width, w = add(torch::ones(width)), b = bias(width)](const Tensor &x) {
            return torch::layer_norm(x, width, w, b);
        };
    }

    Layer rms_norm(int64_t width) {
        return [width, w = add(torch::ones(width))](const Tensor &x) { return torch::rms_norm(x, width, w, 1e-5); };
    }
};

std::vector<Tensor> gradients(const std::vector<Tensor> &params, const Tensor &loss) {
    for (const Tensor &p : params) {
        p.mutable_grad().reset();
    }
    loss.backward();
    std::vector<Tensor> grads;
    for (const Tensor &p : params) {
        grads.push_back(p.grad());
    }
    return grads;
}

Step sgd(const Model &m, double lr, const std::function<Tensor()> &loss) {
    return [=] {
        const std::vector<Tensor> grads = gradients(m.params, loss());
        const torch::NoGradGuard no_grad;
        for (size_t i = 0; i < grads.size(); i++) {
            m.params[i].add_(grads[i], -lr);
        }
    };
}

// The fused kernel that Python's Adam uses, as torch::optim::Adam is slower.
Step adam(const Model &m, double lr, const std::function<Tensor()> &loss) {
    std::vector<Tensor> means;
    std::vector<Tensor> squares;
    for (const Tensor &p : m.params) {
        means.push_back(torch::zeros_like(p));
        squares.push_back(torch::zeros_like(p));
    }
    const std::vector<Tensor> steps(m.params.size(), torch::zeros({}));
    return [=] {
        const std::vector<Tensor> grads = gradients(m.params, loss());
        const torch::NoGradGuard no_grad;
        steps[0].add_(1);
        at::_fused_adam_(m.params, grads, means, squares, {}, steps, lr, 0.9, 0.999, 0, 1e-8, false, false);
    };
}

Tensor labels(int64_t classes, torch::IntArrayRef shape) { return torch::randint(classes, shape, torch::kLong); }

Step classifier(const Model &m, double lr, const Layer &logits, const Tensor &x, int64_t batch, int64_t classes = 10) {
    return adam(m, lr, [=, y = labels(classes, {batch})] { return torch::cross_entropy_loss(logits(x), y); });
}

Step image_classifier(Model &m, double lr, const std::vector<Layer> &layers, int64_t width, torch::IntArrayRef shape) {
    const Layer logits = [layers, head = m.linear(width, 10)](Tensor x) {
        for (const Layer &layer : layers) {
            x = layer(x);
        }
        return head(x.dim() == 4 ? x.mean({2, 3}) : x.mean(2));
    };
    const Tensor x = torch::randn(shape);
    return classifier(m, lr, logits, x.dim() == 4 ? x.contiguous(m.layout) : x, shape[0]);
}

Step scalar_chain(Model &m) {
    for (const float value : {0.5F, 0.9F, 0.1F}) {
        m.add(torch::tensor(value));
    }
    return [p = m.params] {
        Tensor y = p[0];
        for (int i = 0; i < 1000; i++) {
            y = torch::tanh(y * p[1] + p[2]);
        }
        gradients(p, y);
    };
}

Step tiny_mlp(Model &m) {
    const std::vector<Layer> f = {m.linear(2, 16), m.linear(16, 16), m.linear(16, 1)};
    return sgd(m, 1e-2, [f, x = torch::randn({32, 2}), y = torch::randn({32, 1})] {
        return torch::mse_loss(f[2](f[1](f[0](x).tanh()).tanh()), y);
    });
}

Step mlp(Model &m) {
    const std::vector<Layer> f = {m.linear(784, 128), m.linear(128, 10)};
    const Layer logits = [f](const Tensor &x) { return f[1](f[0](x).relu()); };
    return classifier(m, 1e-3, logits, torch::randn({64, 784}), 64);
}

Step online(Model &m) {
    const std::vector<Layer> f = {m.linear(16, 64), m.linear(64, 64), m.linear(64, 4)};
    const Layer logits = [f](const Tensor &x) { return f[2](f[1](f[0](x).relu()).relu()); };
    return classifier(m, 1e-4, logits, torch::randn({1, 16}), 1, 4);
}

Tensor relu(const Tensor &x) { return x.relu(); }
Tensor bounded(const Tensor &x) { return torch::relu6(x); }
Tensor pool(const Tensor &x) { return torch::max_pool2d(x, 2); }

Step cnn(Model &m) {
    const std::vector<Layer> layers = {m.conv(1, 16), relu, pool, m.conv(16, 32), relu, pool, m.conv(32, 64), relu};
    return image_classifier(m, 1e-3, layers, 64, {64, 1, 28, 28});
}

struct Stage {
    int64_t before, width, stride;
};

Step resnet(Model &m) {
    std::vector<Layer> layers = {m.conv_norm(3, 16, 3), relu};
    for (const Stage s : {Stage{16, 16, 1}, Stage{16, 32, 2}, Stage{32, 64, 2}}) {
        const std::vector<Layer> f = {m.conv_norm(s.before, s.width, 3, s.stride), m.conv_norm(s.width, s.width, 3),
                                      s.stride == 1 ? Layer() : m.conv_norm(s.before, s.width, 1, s.stride)};
        layers.emplace_back([f](const Tensor &x) { return (f[1](f[0](x).relu()) + (f[2] ? f[2](x) : x)).relu(); });
    }
    return image_classifier(m, 1e-4, layers, 64, {32, 3, 32, 32});
}

Step mobilenet(Model &m) {
    std::vector<Layer> layers = {m.conv_norm(3, 16, 3, 2), bounded};
    for (const Stage s : {Stage{16, 16, 1}, Stage{16, 24, 2}, Stage{24, 24, 1}, Stage{24, 32, 2}}) {
        const int64_t wide = 4 * s.before;
        const std::vector<Layer> f = {m.conv_norm(s.before, wide, 1), m.conv_norm(wide, wide, 3, s.stride, wide),
                                      m.conv_norm(wide, s.width, 1)};
        layers.emplace_back([f, s](const Tensor &x) {
            const Tensor y = f[2](bounded(f[1](bounded(f[0](x)))));
            return s.stride == 1 ? y + x : y;
        });
    }
    return image_classifier(m, 1e-4, layers, 32, {16, 3, 64, 64});
}

Step tcn(Model &m) {
    std::vector<Layer> layers;
    for (const int64_t dilation : {1, 2, 4, 8}) {
        layers.emplace_back([dilation, w = m.weight({32, 32, 3}), b = m.bias(32)](const Tensor &x) {
            const Tensor padded = torch::constant_pad_nd(x, {2 * dilation, 0});
            return torch::dropout(torch::conv1d(padded, w, b, 1, "valid", dilation).relu(), 0.1, true) + x;
        });
    }
    return image_classifier(m, 1e-4, layers, 32, {16, 32, 256});
}

Step gru(Model &m) {
    const std::vector<Layer> f = {m.linear(32, 192), m.linear(64, 192), m.linear(64, 10)};
    const Layer logits = [f](const Tensor &x) {
        Tensor h = torch::zeros({16, 64});
        for (const Tensor &gates : f[0](x).unbind(0)) {
            const std::vector<Tensor> from_x = gates.chunk(3, 1);
            const std::vector<Tensor> from_h = f[1](h).chunk(3, 1);
            const Tensor n = torch::tanh(from_x[2] + torch::sigmoid(from_x[0] + from_h[0]) * from_h[2]);
            h = n + torch::sigmoid(from_x[1] + from_h[1]) * (h - n);
        }
        return f[2](h);
    };
    return classifier(m, 1e-3, logits, torch::randn({64, 16, 32}), 16);
}

Step lstm(Model &m) {
    const std::vector<Tensor> weights = {m.weight({512, 32}), m.weight({512, 128}), m.bias(512), m.bias(512)};
    const Layer logits = [weights, head = m.linear(128, 10)](const Tensor &x) {
        const Tensor start = torch::zeros({1, 32, 128});
        return head(std::get<0>(torch::lstm(x, {start, start}, weights, true, 1, 0, true, false, false))[-1]);
    };
    return classifier(m, 1e-4, logits, torch::randn({64, 32, 32}), 32);
}

Tensor attend(const Tensor &query, const Tensor &key, const Tensor &value) {
    return torch::scaled_dot_product_attention(query, key, value, {}, 0, true).transpose(1, 2).flatten(2);
}

Step language_model(const Model &m, double lr, const std::vector<Layer> &layers, const Tensor &tokens, int64_t words) {
    const Layer logits = [layers](Tensor x) {
        for (const Layer &layer : layers) {
            x = layer(x);
        }
        return x.flatten(0, 1);
    };
    return classifier(m, lr, logits, tokens, tokens.numel(), words);
}

Step transformer(Model &m) {
    std::vector<Layer> layers = {[words = m.weight({96, 64}), places = m.weight({64, 64})](const Tensor &x) {
        return torch::embedding(words, x) + places;
    }};
    for (int block = 0; block < 2; block++) {
        layers.emplace_back([norm = m.layer_norm(64), pack = m.linear(64, 192),
                             out = m.linear(64, 64)](const Tensor &x) {
            const std::vector<Tensor> qkv = pack(norm(x)).view({16, 64, 3, 4, -1}).permute({2, 0, 3, 1, 4}).unbind(0);
            return x + out(attend(qkv[0], qkv[1], qkv[2]));
        });
        layers.emplace_back([norm = m.layer_norm(64), up = m.linear(64, 256),
                             down = m.linear(256, 64)](const Tensor &x) { return x + down(torch::gelu(up(norm(x)))); });
    }
    layers.insert(layers.end(), {m.layer_norm(64), m.linear(64, 96)});
    return language_model(m, 1e-3, layers, labels(96, {16, 64}), 96);
}

Step llama(Model &m) {
    const Tensor table = m.weight({512, 128});
    const Tensor angles = torch::randn({256, 32});
    const Layer heads = [](const Tensor &x) { return x.unflatten(-1, {4, -1}).transpose(1, 2); };
    const Layer rotate = [cos = angles.cos(), sin = angles.sin()](const Tensor &t) {
        const std::vector<Tensor> half = t.chunk(2, -1);
        return t * cos + torch::cat({-half[1], half[0]}, -1) * sin;
    };
    std::vector<Layer> layers = {[table](const Tensor &x) { return torch::embedding(table, x); }};
    for (int block = 0; block < 2; block++) {
        const std::vector<Layer> f = {m.linear(128, 128, false), m.linear(128, 128, false), m.linear(128, 128, false),
                                      m.linear(128, 128, false)};
        layers.emplace_back([=, norm = m.rms_norm(128)](const Tensor &x) {
            const Tensor n = norm(x);
            return x + f[3](attend(rotate(heads(f[0](n))), rotate(heads(f[1](n))), heads(f[2](n))));
        });
        const std::vector<Layer> g = {m.linear(128, 352, false), m.linear(128, 352, false), m.linear(352, 128, false)};
        layers.emplace_back([g, norm = m.rms_norm(128)](const Tensor &x) {
            const Tensor n = norm(x);
            return x + g[2](torch::silu(g[0](n)) * g[1](n));
        });
    }
    layers.push_back(m.rms_norm(128));
    layers.emplace_back([table](const Tensor &x) { return torch::linear(x, table); });
    return language_model(m, 1e-4, layers, labels(512, {4, 256}), 512);
}

Tensor recorded_gradient(const Tensor &y, const Tensor &x) {
    return torch::autograd::grad({y.sum()}, {x}, {}, true, true)[0];
}

Step pinn(Model &m) {
    const std::vector<Layer> hidden = {m.linear(2, 32), m.linear(32, 32), m.linear(32, 32), m.linear(32, 32)};
    const Layer head = m.linear(32, 1);
    return adam(m, 1e-4, [=, points = torch::randn({1024, 2})] {
        const Tensor at = points.clone().requires_grad_();
        Tensor u = at;
        for (const Layer &layer : hidden) {
            u = layer(u).tanh();
        }
        u = head(u);
        const std::vector<Tensor> slope = recorded_gradient(u, at).split(1, 1);
        const Tensor u_xx = recorded_gradient(slope[0], at).narrow(1, 0, 1);
        return (slope[1] + u * slope[0] - 0.01 * u_xx).square().mean();
    });
}

Step vae(Model &m) {
    const std::vector<Layer> f = {m.linear(784, 256), m.linear(256, 32), m.linear(16, 256), m.linear(256, 784)};
    return adam(m, 1e-4, [f, x = torch::rand({128, 784})] {
        const std::vector<Tensor> code = f[1](f[0](x).relu()).chunk(2, 1);
        const Tensor z = code[0] + (0.5 * code[1]).exp() * torch::randn_like(code[0]);
        const Tensor divergence = (code[0] * code[0] + code[1].exp() - code[1]).mean();
        return torch::binary_cross_entropy_with_logits(f[3](f[2](z).relu()), x) + 0.01 * divergence;
    });
}

// With sparse gradients, which is its faster form.
Step recommender(Model &m) {
    const std::vector<Tensor> tables = {m.weight({100000, 32}), m.weight({100000, 32})};
    return sgd(m, 0.1, [tables, user = labels(100000, {256}), item = labels(100000, {256}), y = torch::randn(256)] {
        const Tensor users = torch::embedding(tables[0], user, -1, false, true);
        return torch::mse_loss((users * torch::embedding(tables[1], item, -1, false, true)).sum(1), y);
    });
}

// As in bench.c.
double median_microseconds(const Step &step, double seconds) {
    using clock = std::chrono::steady_clock;
    for (int i = 0; i < 5; i++) {
        step();
    }
    std::vector<double> times;
    const auto deadline = clock::now() + std::chrono::duration<double>(seconds);
    while (clock::now() < deadline || times.size() < 5) {
        const auto start = clock::now();
        step();
        times.push_back(std::chrono::duration<double, std::micro>(clock::now() - start).count());
    }
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
}

} // namespace

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    const std::map<std::string, Step (*)(Model &)> workloads = {
        {"scalar_chain", scalar_chain},
        {"tiny_mlp", tiny_mlp},
        {"mlp", mlp},
        {"cnn", cnn},
        {"gru", gru},
        {"transformer", transformer},
        {"resnet", resnet},
        {"mobilenet", mobilenet},
        {"tcn", tcn},
        {"lstm", lstm},
        {"llama", llama},
        {"pinn", pinn},
        {"vae", vae},
        {"recommender", recommender},
        {"online", online},
    };
    torch::set_num_threads(std::stoi(argv[1]));
    at::Context::setFlushDenormal(true);
    std::string name;
    while (std::cin >> name) {
        const auto workload = workloads.find(name.substr(0, name.find(':')));
        if (workload == workloads.end()) {
            std::cerr << "libtorch is absent from " << name << ": it is not written in C++\n";
            std::cout << name << std::endl;
            continue;
        }
        Model m;
        if (name.find(":channels_last") != std::string::npos) m.layout = torch::MemoryFormat::ChannelsLast;
        const Step step = workload->second(m);
        std::cout << name << ' ' << median_microseconds(step, std::stod(argv[2])) << std::endl;
    }
}
