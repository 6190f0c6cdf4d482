"""Writes tests/fixtures/files/ with NumPy, PyTorch and the safetensors package, for the tests and as fuzzing seeds."""

import gzip
import io
import struct
import warnings
import zipfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file, save_model

FOLDER = Path(__file__).resolve().parents[1] / "fixtures" / "files"
GRID = np.arange(6).reshape(2, 3)
SIGNED = np.array([[-128, -1, 0], [1, 2, 127]])


def write_npy() -> None:
    for version in 1, 2, 3:
        with open(FOLDER / f"version{version}.npy", "wb") as file:
            np.lib.format.write_array(file, GRID.astype("<f4"), version=(version, 0))
    arrays = {
        "fortran": np.asfortranarray(np.arange(12, dtype=">i2").reshape(2, 3, 2)),
        "half": np.array([-0.0, 2.0**-24, 2.0**-14, 65504, -np.inf, np.nan], "<f2"),
        "bool": GRID % 2 == 1,
        "scalar": np.array(2.5),
        "empty": np.zeros((2, 0, 3), "<i8"),
        "too_large": np.array([2**63], "<u8"),
        "complex": np.zeros(1, "<c8"),
        "structured": np.zeros(1, [("x", "<f4")]),
        "nine_axes": np.zeros((1,) * 9, "u1"),
    }
    for code in "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8".split():
        for name, order in ("little", "<"), ("big", ">"):
            arrays[f"{code}_{name}"] = (GRID if code[0] == "u" else SIGNED).astype(order + code)
    for name, array in arrays.items():
        np.save(FOLDER / f"{name}.npy", array)


def write_zip(name: str, members: list[tuple[str, bytes]], method: int = zipfile.ZIP_DEFLATED) -> None:
    with zipfile.ZipFile(FOLDER / name, "w") as archive, warnings.catch_warnings(action="ignore"):
        for member, data in members:
            archive.writestr(zipfile.ZipInfo(member), data, method)


def write_npz() -> None:
    arrays = {
        "grid": GRID.astype("<f4"),
        "fortran": np.asfortranarray(SIGNED.astype(">i2")),
        "a/é.npy": np.array(7.0),
        "empty": np.zeros((0, 3), bool),
    }
    np.savez(FOLDER / "plain.npz", **arrays)
    np.savez_compressed(FOLDER / "compressed.npz", **arrays)
    np.savez(FOLDER / "nothing.npz")
    np.savez_compressed(FOLDER / "zeros.npz", np.zeros(1 << 20, "u1"))
    pair, record = np.array([1.0, 2.0]), np.zeros(1, [("]'\"", "<f4"), ("y", [("z", "u1")])])
    np.savez_compressed(FOLDER / "extras.npz", a=pair, text=["ab"], pickle=None, record=record)

    npy = io.BytesIO()
    np.save(npy, pair)
    write_zip("padded.npz", [("a.npy", npy.getvalue() + bytes(5000)), ("notes.txt", b"no array")])
    write_zip("twice.npz", [("a.npy", npy.getvalue())] * 2)
    write_zip("bzip2.npz", [("a.npy", npy.getvalue())], zipfile.ZIP_BZIP2)
    attributes = b"\0\5\x16\7\0\2\0\0Mac OS X        "
    beside = [("__MACOSX/._w.npy", attributes), ("._w.npy", attributes), ("._array.npy", npy.getvalue())]
    write_zip("macos.npz", [("w.npy", npy.getvalue()), *beside])
    write_zip("not_npy.npz", [("a.npy", b"some other file")])
    write_zip("no_arrays.npz", [("archive/data.pkl", b"")])


def write_safetensors() -> None:
    signed, grid = torch.from_numpy(SIGNED), torch.from_numpy(GRID)
    names = "float64 float32 float16 bfloat16 int64 int32 int16 int8 uint64 uint32 uint16 uint8".split()
    tensors = {name: (grid if name[0] == "u" else signed).to(getattr(torch, name), copy=True) for name in names}
    tensors |= {"bool": grid % 2 == 1, "empty": torch.zeros(0, 3), 'a "b"\\\n/é😀': torch.tensor(2.5)}
    save_file(tensors, FOLDER / "types.safetensors", metadata={"format": "pt"})
    extras = {"a": torch.tensor([1.0, 2.0]), "fp8": torch.zeros(2).to(torch.float8_e4m3fn)}
    save_file(extras, FOLDER / "extras.safetensors")
    tied = torch.nn.ModuleDict({"emb": torch.nn.Embedding(2, 3), "out": torch.nn.Linear(3, 2, bias=False)})
    tied["out"].weight = tied["emb"].weight = torch.nn.Parameter(grid.float())
    save_model(tied, FOLDER / "tied.safetensors")


def write_idx() -> None:
    for code, dtype in {0x8: "u1", 0x9: "i1", 0xB: "i2", 0xC: "i4", 0xD: "f4", 0xE: "f8"}.items():
        values = (GRID if dtype == "u1" else SIGNED).astype(">" + dtype)
        data = struct.pack(">HBBII", 0, code, 2, *values.shape) + values.tobytes()
        (FOLDER / f"{dtype}.idx").write_bytes(data)
        if dtype == "u1":
            (FOLDER / "u1.idx.gz").write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_npy()
    write_npz()
    write_safetensors()
    write_idx()
