"""The rows of compare.py's tables, and what is known of each. sweeps.py has those of single ops."""

import itertools

IN_WORDS = {
    "scalar_chain": "a chain of 3,000 scalar ops",
    "tiny_mlp": "tiny MLP, batch 32",
    "online": "small MLP, one sample a step",
    "mlp": "MLP on 784 inputs",
    "vae": "variational autoencoder",
    "pinn": "PINN, second derivatives",
    "recommender": "two embedding tables, SGD",
    "gru": "GRU written from ops",
    "lstm": "LSTM",
    "tcn": "dilated 1-D convolutions",
    "cnn": "small CNN",
    "resnet": "ResNet-8",
    "mobilenet": "MobileNet blocks",
    "transformer": "transformer, 64 tokens",
    "llama": "Llama blocks, 256 tokens",
    "dscnn": "DS-CNN, keyword spotting",
    "dscnn_inference": "DS-CNN, inference on one sample",
    "vww": "MobileNetV1, visual wake words",
    "vww_inference": "MobileNetV1, inference on one sample",
    "gnn": "graph network, 10,556 edges",
    "mingru": "minGRU",
    "mamba": "Mamba block",
    "ba": "bundle adjustment's Jacobian, F64",
    "rigid": "1,000 rigid bodies, F64",
    "llsq": "polynomial least squares, F64",
}

# How far a peer's checksum may be from ours. In F32, rounding flips a few ReLUs of a deep net.
TOLERANCES = dict.fromkeys(["dscnn", "vww"], 1e-2) | dict.fromkeys(["ba", "rigid", "llsq"], 1e-9)
USUAL_TOLERANCE = 1e-4

# The multiply-adds of a step's products. A layer has three, but none for the gradient of the data.
ATTENTION = 16 * 4 * (64 * 65 // 2) * 16 * 2
VWW_WIDTHS = [8, 16, 32, 32, 64, 64, *[128] * 6, 256, 256]
VWW_SIDES = [48, 24, 24, 12, 12, *[6] * 6, 3, 3]
VWW_BLOCKS = sum(s * s * i * (9 + o) for s, (i, o) in zip(VWW_SIDES, itertools.pairwise(VWW_WIDTHS), strict=True))
MODELS = {
    "tiny_mlp": 32 * (2 * 2 * 16 + 3 * (16 * 16 + 16)),
    "mlp": 64 * (2 * 784 * 128 + 3 * 128 * 10),
    "cnn": 64 * (2 * 784 * 9 * 16 + 3 * (196 * 144 * 32 + 49 * 288 * 64 + 640)),
    "gru": 64 * 16 * 192 * (2 * 32 + 3 * 64) + 3 * 16 * 640,
    "transformer": 3 * (1024 * (2 * 64 * (192 + 64 + 512) + 64 * 96) + 2 * ATTENTION),
    "resnet": 32 * (2 * 1024 * 27 * 16 + 3 * (1024 * 18 * 16 * 16 + 256 * 32 * (160 + 288) + 64 * 64 * (320 + 576))),
    "mobilenet": 16 * (2 * 1024 * 27 * 16 + 3 * (1024 * 64 * 57 + 256 * (64 * 33 + 96 * 81) + 64 * 96 * 41)),
    "tcn": 16 * 256 * 3 * 32 * 32 * (2 + 3 * 3),
    "lstm": 64 * 32 * 512 * (2 * 32 + 3 * 128),
    "llama": 3 * (1024 * 128 * (2 * (4 * 128 + 3 * 352) + 512) + 2 * 16 * (256 * 257 // 2) * 32 * 2),
    "pinn": 3 * 1024 * 12 * 32 * 32,  # the two recorded gradients make four products of each hidden layer's one
    "vae": 128 * 256 * (2 * 784 + 3 * (32 + 16 + 784)),
    "recommender": 3 * 256 * 32,
    "online": 64 * (2 * 16 + 3 * (64 + 4)),
    "dscnn": 32 * 125 * 64 * (2 * 40 + 3 * 4 * (9 + 64)),
    "vww": 16 * (2 * 48 * 48 * 27 * 8 + 3 * VWW_BLOCKS),
    "gnn": 2708 * 32 * (2 * 32 + 3 * (2 * 32 + 7)),
    "mingru": 16 * 128 * 2 * 64 * (2 * 32 + 3 * 64),
    "mamba": 8 * 64 * 64 * (2 * 2 * 32 + 3 * (4 + 64 + 2 * 16)),
}
ROOF_MULTIPLY_ADDS = 12 * 2**24

# The MiB that an op's step must read and write: its input, result, seed and gradient.
OPS = {
    "mean_0_2_3": 16,
    "mean_1": 16.25,
    "logsumexp_3": 24.5,
    "global_avg_pool": 16,
    "global_max_pool": 16,
    "max_pool_2x2": 20,
    "max_pool_3x3_s2_p1": 20,
    "pool_unpool_2x2": 32,
    "unbind_stack": 16,
}
ROOF_MIB = 16

# PyTorch's figure is the fastest of these forms.
IMAGE_MODELS = ["cnn", "resnet", "mobilenet", "dscnn", "dscnn_inference", "vww", "vww_inference"]
TORCH_FORMS = {name: [f"{name}:contiguous", f"{name}:channels_last"] for name in IMAGE_MODELS}
TORCH_FORMS["recommender"] = ["recommender:dense", "recommender:sparse"]

BY_HAND = ["scalar_chain", "rosenbrock", "tiny_mlp"]  # these are also written in plain C
REPLAYED = {
    "scalar_chain": IN_WORDS["scalar_chain"],
    "rosenbrock": "Rosenbrock in 100 scalars",
    "diagonal_lstm": "an LSTM of 35,000 ops on vectors of 14",
    "tiny_mlp": IN_WORDS["tiny_mlp"],
    "gru": IN_WORDS["gru"],
}
SMALL_STEPS = ["scalar_chain", "rosenbrock", "det", "diagonal_lstm", "mlp_1", "tiny_mlp", "online"]

# KIND:SIZE, for tapes of about 10^3 to 10^6 ops.
TAPES = [*(f"det:{side}" for side in (6, 8, 9)), *(f"pendulum:{10**power}" for power in (2, 4, 5))]

# What "NAME*10" makes ten times as large.
TENFOLD = {
    "scalar_chain": "a chain of scalar ops: its length",
    "tiny_mlp": "the tiny MLP: its batch",
    "mlp": "the MLP: its batch",
    "cnn": "the CNN: its batch",
    "gru": "the GRU: its steps",
    "transformer": "the transformer: its batch",
    "many_parameters": "making an optimizer, and clipping: from 1,000 parameters",
    "lookups": "one-row lookups in a table of 10,000 rows: from 20 of them",
    "strided_lookup": "64 rows of a table with narrowed columns: the table, which the memory includes",
    "masked_attention": "attention with a mask: its length, from 128, for 100 times the arithmetic",
    "dropped_attention": "attention with dropout: likewise",
    "threaded_conv": "a 3×3 convolution of 256 channels: the threads asked for, on one core",
    "broadcast_product": "one matrix times a batch of columns: the batch",
    "byte_sum": "a sum of U8: its elements, which the memory includes",
    "expanded_scalar": "sum and argmax of an expanded scalar: its length",
    "long_history": "a gradient beside a long chain: the chain, which the memory includes",
}


def ops_of(kind: str, size: int) -> int:
    """Of a scalar program."""
    if kind == "pendulum":
        return 10 * size + 1
    return 0 if size == 1 else size * ops_of(kind, size - 1) + 2 * size - 1
