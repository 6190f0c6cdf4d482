"""Checks gradtape against NumPy, PyTorch and JAX in one process: DLPack, gradcheck from Python, a shared checkpoint.

usage: interop.py BUILD_DIR [unittest's options]
The build must have the shared libraries and the examples, and the demo needs dataset-fashion-mnist.
"""

import ctypes as C
import gc
import gzip
import itertools
import subprocess
import sys
import tempfile
import time
import unittest
import weakref
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F
from binding import DTYPES, Conv, Error, Library, Tensor, Window, array_of, dims, struct
from safetensors.torch import load_file, save_file

DATA = Path("/usr/share/datasets/fashion-mnist")
LIMIT = 512
NONE = Tensor()

Named = struct("gt_named", key=C.c_char_p, tensor=Tensor)
Memory = struct("gt_memory", live_bytes=C.c_size_t, peak=C.c_size_t, cached=C.c_size_t, calls=C.c_uint64)
CheckOptions = struct(
    "gt_gradcheck_options",
    step=C.c_double,
    atol=C.c_double,
    rtol=C.c_double,
    order=C.c_int,
    fast=C.c_bool,
    precision=C.c_int,
)
Report = struct(
    "gt_gradcheck_report",
    passed=C.c_bool,
    status=C.c_int,
    input=C.c_int,
    input_element=C.c_int64,
    output_element=C.c_int64,
    analytic=C.c_double,
    numeric=C.c_double,
    entries=C.c_int64,
    wrong=C.c_int64,
    kinks=C.c_int64,
    unjudged=C.c_int64,
    sensitivity=C.c_double,
    message=C.c_char * 1280,
)
Indirect = C.CFUNCTYPE(None, C.POINTER(Tensor), C.c_void_p, C.POINTER(Tensor))

# A capsule keeps the address of its name, so these must live on.
PLAIN, VERSIONED = b"dltensor", b"dltensor_versioned"
USED = {PLAIN: b"used_dltensor", VERSIONED: b"used_dltensor_versioned"}
new_capsule = C.PYFUNCTYPE(C.py_object, C.c_void_p, C.c_char_p, C.c_void_p)(("PyCapsule_New", C.pythonapi))
capsule_name = C.PYFUNCTYPE(C.c_char_p, C.py_object)(("PyCapsule_GetName", C.pythonapi))
open_capsule = C.PYFUNCTYPE(C.c_void_p, C.py_object, C.c_char_p)(("PyCapsule_GetPointer", C.pythonapi))
rename_capsule = C.PYFUNCTYPE(C.c_int, C.py_object, C.c_char_p)(("PyCapsule_SetName", C.pythonapi))


def from_dlpack(array, max_version=(1, 0)):
    capsule = array.__dlpack__(max_version=max_version)
    name = capsule_name(capsule)
    managed = open_capsule(capsule, name)
    rename_capsule(capsule, USED[name])
    if name == VERSIONED:
        return gt.from_dlpack_versioned(gt.ctx, managed)
    return (gt.from_dlpack_const if isinstance(array, jax.Array) else gt.from_dlpack)(gt.ctx, managed)


class Lent:
    """A tensor as `from_dlpack` of NumPy, PyTorch and JAX takes it."""

    def __init__(self, t, versioned=True):
        self.t, self.versioned = t, versioned

    def __dlpack__(self, max_version=None, **_):
        versioned = self.versioned and max_version is not None and max_version[0] >= 1
        managed = (gt.to_dlpack_versioned if versioned else gt.to_dlpack)(self.t)
        gt.check()
        return new_capsule(managed, VERSIONED if versioned else PLAIN, None)

    def __dlpack_device__(self):
        return (1, 0)  # the CPU


def address(t):
    return gt.strided_data(t, gt.dtype_of(t))


class Case(unittest.TestCase):
    def setUp(self):
        self.addCleanup(gt.check)
        self.addCleanup(gt.scope_end, gt.scope_begin(gt.ctx))


class DLPack(Case):
    def samples(self):
        for dtype in DTYPES:
            a = np.arange(24).astype(dtype).reshape(2, 3, 4)
            yield from (a, a.transpose(2, 0, 1), a[1, 1:, ::2], a[1, 2, 3, ...])

    def test_import_shares_memory(self):
        for a in self.samples():
            for source, max_version in itertools.product((a, torch.from_numpy(a)), (None, (1, 0))):
                t = from_dlpack(source, max_version)
                self.assertEqual(address(t), a.ctypes.data)
                a += 1
                np.testing.assert_array_equal(gt.numpy(t), a, strict=True)
                gt.copy(t, gt.scalar_like(t, 7))
                self.assertTrue((a == 7).all())
                a[...] = np.arange(a.size).reshape(a.shape)

    def test_import_of_reversed_expanded_empty_and_bool(self):
        a = np.arange(6.0).reshape(2, 3)
        for source in (
            a[::-1, ::-1],
            torch.arange(3.0).expand(4, 3),
            a[:0],
            torch.empty(0, 3),
            a > 2,
            torch.eye(3) > 0,
        ):
            np.testing.assert_array_equal(gt.numpy(from_dlpack(source)), np.asarray(source))

    def test_import_holds_the_array_until_released(self):
        a = np.ones(5)
        alive, t = weakref.ref(a), from_dlpack(a)
        del a
        self.assertIsNotNone(alive())
        gt.release(t)
        self.assertIsNone(alive())

    def test_refused_import_gives_the_array_back(self):
        a = np.ones(5, np.float16)
        alive = weakref.ref(a)
        from_dlpack(a)
        del a
        self.assertRaisesRegex(Error, "is float16", gt.check)
        self.assertIsNone(alive())

    def test_export_shares_memory(self):
        for a in self.samples():
            t = gt.borrow(a)
            for take, versioned in itertools.product((np.from_dlpack, torch.from_dlpack), (False, True)):
                theirs = np.asarray(take(Lent(t, versioned)))
                self.assertEqual(theirs.ctypes.data, a.ctypes.data)
                np.testing.assert_array_equal(theirs, a, strict=True)

    def test_export_holds_the_storage_until_dropped(self):
        for take in (np.from_dlpack, torch.from_dlpack):
            a = np.arange(5.0)
            alive, t = weakref.ref(a), from_dlpack(a)
            theirs = take(Lent(t))
            gt.release(t)
            del a
            self.assertIsNotNone(alive())
            self.assertEqual(theirs.tolist(), [0, 1, 2, 3, 4])
            del theirs
            gc.collect()
            self.assertIsNone(alive())

    def test_read_only_flag_goes_both_ways(self):
        for writable in (True, False):
            a = np.arange(4.0)
            a.flags.writeable = writable
            t = from_dlpack(a)
            self.assertEqual(gt.is_writable(t), writable)
            back = np.from_dlpack(Lent(t))
            self.assertEqual((back.flags.writeable, back.ctypes.data), (writable, a.ctypes.data))

    def test_jax_arrays_are_not_written(self):
        a = jnp.arange(4.0)
        t = from_dlpack(a)
        gt.copy(t, gt.scalar_like(t, 7))
        self.assertRaisesRegex(Error, "read-only", gt.check)
        self.assertEqual(gt.numpy(t).tolist(), [0, 1, 2, 3])

    def test_jax_deletes_on_its_own_threads_while_we_work(self):
        before = self.live_bytes()
        results = []
        for i in range(200):
            t = gt.full(gt.ctx, 0, dims([128, 128]), i)
            x = jnp.from_dlpack(Lent(t))
            gt.release(t)
            results.append((x @ x)[0, 0])  # JAX holds x until the product is done
            del x
        self.assertEqual([float(r) for r in results], [128 * i * i for i in range(200)])
        gc.collect()
        deadline = time.monotonic() + 5
        while self.live_bytes() > before and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertEqual(self.live_bytes(), before)

    def live_bytes(self):
        gt.release(gt.empty(gt.ctx, 0, dims([])))  # a call, which finishes what other threads' deleters began
        gt.memory_usage.restype = Memory
        return gt.memory_usage(gt.ctx).live_bytes

    def test_strides_that_each_consumer_takes(self):
        """The table in docs/embedding.md. PyTorch is not given negative ones, as it would abort."""
        a = np.arange(12, dtype=np.float32).reshape(3, 4)
        transposed, gaps, expanded, backwards = a.T, a[:, ::2], np.broadcast_to(a[0], (3, 4)), a[::-1]
        for take, views in (
            (np.from_dlpack, (transposed, gaps, expanded, backwards)),
            (torch.from_dlpack, (transposed, gaps, expanded)),
            (jnp.from_dlpack, (transposed,)),
        ):
            for view in views:
                np.testing.assert_array_equal(take(Lent(gt.borrow(view))), view)
        for view in (gaps, expanded, backwards):
            self.assertRaisesRegex(Exception, "striding", jnp.from_dlpack, Lent(gt.borrow(view)))

    def test_gradient_goes_to_torch(self):
        x = torch.linspace(-1, 1, 9, dtype=torch.float64)
        t = gt.require_grad(from_dlpack(x))
        gt.backward(gt.sum(gt.sin(t), dims([0]), False))
        grad = torch.from_dlpack(Lent(gt.grad(t)))
        self.assertEqual(grad.data_ptr(), address(gt.grad(t)))
        torch.testing.assert_close(grad, x.cos())


class Gradcheck(Case):
    def report(self, f, order=1):
        def call(inputs, _, result):
            result[0] = f(inputs[0], inputs[1])

        rng = np.random.default_rng(0)
        inputs = array_of(Tensor, [from_dlpack(rng.normal(size=shape)) for shape in ((2, 3), (3, 3))])
        gt.gradcheck_indirect.restype = Report
        gt.gradcheck_indirect.argtypes = [Indirect, C.c_void_p, C.c_int, C.c_void_p, C.c_void_p]
        return gt.gradcheck_indirect(Indirect(call), inputs, 2, None, C.byref(CheckOptions(order=order)))

    def test_right_gradient_passes(self):
        for order in (1, 2):
            report = self.report(lambda x, w: gt.tanh(gt.matmul(x, w)), order)
            self.assertTrue(report.passed, report.message)

    def test_wrong_gradient_is_located(self):
        report = self.report(lambda x, w: gt.matmul(x, gt.mul(w, gt.detach(w))))
        self.assertEqual((report.passed, report.status, report.input), (False, 0, 1), report.message)
        self.assertAlmostEqual(report.numeric, 2 * report.analytic, places=6)


class Network(torch.nn.Module):
    """The network of examples/fashion_mnist.c, with the names of its checkpoint."""

    def __init__(self):
        super().__init__()
        self.input = torch.nn.Module()
        self.input.register_buffer("mean", torch.tensor(73.0))
        self.input.register_buffer("std", torch.tensor(90.0))
        for block, (before, after) in enumerate([(1, 16), (16, 32), (32, 64)], 1):
            self.add_module(f"conv{block}", torch.nn.Conv2d(before, after, 3, padding=1, bias=False))
            self.add_module(f"norm{block}", torch.nn.BatchNorm2d(after))
        self.head = torch.nn.Linear(64, 10)

    def forward(self, images):
        x = (images.float() - self.input.mean) / self.input.std
        x = F.max_pool2d(self.norm1(self.conv1(x)).relu(), 2)
        x = F.max_pool2d(self.norm2(self.conv2(x)).relu(), 2)
        return self.head(self.norm3(self.conv3(x)).relu().mean((2, 3)))

    def shared_state(self):
        return {name: t for name, t in self.state_dict().items() if not name.endswith("num_batches_tracked")}


def gradtape_logits(path, images):
    state = {name: gt.empty(gt.ctx, 0, dims(t.shape)) for name, t in Network().shared_state().items()}
    named = array_of(Named, [Named(name.encode(), t) for name, t in state.items()])
    gt.load_safetensors(bytes(path), named, len(named))
    x = gt.div(gt.sub(gt.cast(from_dlpack(images), 0), state["input.mean"]), state["input.std"])
    for block in (1, 2, 3):
        x = gt.conv(x, state[f"conv{block}.weight"], NONE, Conv(padding=dims([1])))
        norm = [state[f"norm{block}.{field}"] for field in ("running_mean", "running_var", "weight", "bias")]
        x = gt.relu(gt.batch_norm(x, *norm, False, 0.1, 1e-5))
        x = gt.max_pool(x, Window(size=dims([2])), None) if block < 3 else gt.global_avg_pool(x)
    return torch.from_numpy(gt.numpy(gt.linear(x, state["head.weight"], state["head.bias"])))


def read_set(name):
    def read(kind, header, size):
        with gzip.open(DATA / f"{name}-{kind}-ubyte.gz") as file:
            return torch.frombuffer(bytearray(file.read(header + LIMIT * size)), dtype=torch.uint8, offset=header)

    return read("images-idx3", 16, 28 * 28).view(LIMIT, 1, 28, 28), read("labels-idx1", 8, 1).long()


def demo_accuracy(*arguments):
    command = [build / "examples" / "fashion_mnist", "--limit", str(LIMIT), "--threads", "1", *arguments]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[-1])


class Checkpoint(Case):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.ours, cls.theirs = Path(folder.name, "gradtape.safetensors"), Path(folder.name, "torch.safetensors")
        cls.accuracy = demo_accuracy("--epochs", "1", "--save", cls.ours)

    def compare(self, network, path, accuracy):
        images, labels = read_set("t10k")
        with torch.no_grad():
            logits = network.eval()(images)
        torch.testing.assert_close(gradtape_logits(path, images), logits, atol=1e-4, rtol=1e-4)
        # The demo prints no logits, so its accuracy ties its own network to these two. A near tie may flip one image.
        self.assertAlmostEqual((logits.argmax(1) == labels).float().mean().item(), accuracy, delta=1.1 / LIMIT)

    def test_trained_here_runs_in_torch(self):
        network = Network()
        self.assertEqual(network.load_state_dict(load_file(self.ours), strict=False).missing_keys, [])
        self.compare(network, self.ours, self.accuracy)

    def test_trained_in_torch_runs_here(self):
        torch.manual_seed(0)
        network, (images, labels) = Network(), read_set("train")
        adam = torch.optim.Adam(network.parameters(), 1e-2)
        for batch in torch.arange(LIMIT).repeat(4).split(64):
            adam.zero_grad()
            F.cross_entropy(network(images[batch]), labels[batch]).backward()
            adam.step()
        # The rest of the demo's checkpoint says that training is over, so it only evaluates.
        save_file(load_file(self.ours) | network.shared_state(), self.theirs)
        accuracy = demo_accuracy("--resume", self.theirs)
        self.assertGreater(accuracy, 0.2)
        self.compare(network, self.theirs, accuracy)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    build = Path(sys.argv.pop(1)).resolve()
    gt = Library(build / "src" / "libgradtape-io.so")  # which brings the core with it
    torch.set_num_threads(1)
    unittest.main()
