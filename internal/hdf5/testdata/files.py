"""With h5py: `make DIR` writes sample files; `list FILE...` describes files."""

import json
import sys
import zlib

import h5py
import ml_dtypes
import numpy as np


def describe(value):
    a = np.asarray(value)
    if a.dtype.kind == "V":
        a = a.view(ml_dtypes.bfloat16)
    if a.dtype.kind in "OSU":
        data = b"".join((s.encode() if isinstance(s, str) else s) + b"\0" for s in a.ravel().tolist())
    else:
        data = a.astype("<f4").tobytes()
    return f"[{' '.join(map(str, a.shape))}] {zlib.crc32(data)}"


def listing(group, path=""):
    found = {path + "/": "group"}
    for name, value in group.attrs.items():
        found[f"{path}@{name}"] = describe(value)
    for name in group:
        member = group[name]
        if isinstance(member, h5py.Group):
            found |= listing(member, f"{path}/{name}")
        else:
            found[f"{path}/{name}"] = describe(member[()])
    return found


def make_readable(stem: str, libver: str) -> None:
    x = np.random.default_rng(0).normal(0, 40, (5, 7, 3))
    with h5py.File(f"{stem}types.h5", "w", libver=libver) as f:
        for t in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]:
            f["little/" + t] = x.astype(int if t[0] == "u" else float).astype("<" + t)
            f["big/" + t] = f["little/" + t][()].astype(">" + t)
        f["bool"], f["scalar"], f["empty"] = x > 0, 7, np.zeros((0, 3))
        f["bfloat16"] = x.astype(ml_dtypes.bfloat16)
        f["bfloat16"].attrs["dtype"] = "bfloat16"
        f["again"], f["words"] = f["scalar"], ["a", "bc"]
        f.attrs.update(none=[], blank="", fixed=np.array([b"a", b"bcd"]), text=["é", ""], long="x" * 70000)
    with h5py.File(f"{stem}layouts.h5", "w", libver=libver) as f:
        f.create_dataset("chunked", data=x, chunks=(2, 3, 2))
        f.create_dataset("gzip", data=x, chunks=(1, 1, 1), compression="gzip")
        f.create_dataset("shuffled", data=x.astype("f4"), chunks=(4, 4, 3), compression="gzip", shuffle=True)
        f.create_dataset("single", data=x, chunks=x.shape)
        f.create_dataset("single_gzip", data=x, chunks=x.shape, compression="gzip")
        f.create_dataset("paged", data=np.arange(1100, dtype="i2"), chunks=(1,))
        early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        f.create_dataset("implicit", data=x, chunks=(2, 3, 2), dcpl=early)
        ordered = f.create_group("ordered", track_order=True)
        ordered.attrs.update({f"a{i}": i for i in range(40)} | {"huge": np.arange(2000.0)})
        ordered["x"] = x
        compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        compact.set_layout(h5py.h5d.COMPACT)
        f.create_dataset("compact", data=x, dcpl=compact)
    for name, sizes in ("unicode", (2, 20, 60)), ("wide", (2500,)):
        with h5py.File(f"{stem}{name}.h5", "w", libver=libver) as f:
            for n in sizes:
                for i in range(n):
                    f.require_group(str(n)).create_group(f"卷积_{i}")
                    f[f"ascii{n}/{i}"] = i


def make(folder):
    make_readable(f"{folder}/", "earliest")
    make_readable(f"{folder}/latest_", "latest")

    def refused(name, **options):
        return h5py.File(f"{folder}/{name}.refused", "w", **options)

    with refused("grow without limit", libver="latest") as f:
        f.create_dataset("x", data=[1, 2], maxshape=(None,))
    with refused("linked twice") as f:
        f["g/loop"] = f.create_group("g")
    with refused("soft link") as f:
        f["s"] = h5py.SoftLink("/x")
    with refused("external link") as f:
        f["s"] = h5py.ExternalLink("other.h5", "/x")
    with refused("external file") as f:
        f.create_dataset("x", (4,), "f4", external=[("other.bin", 0, 16)])
    with refused("lzf") as f:
        f.create_dataset("x", data=np.zeros(999), compression="lzf")
    with refused("compound") as f:
        f["x"] = np.zeros(2, "f4,i4")
    with refused("never written") as f:
        f.create_dataset("x", (2**18, 2**18), "f4", chunks=(8, 8))[0, 0] = 1
    with refused("impossible shape") as f:
        f.create_dataset("x", (2**30, 2**30), "f4")
    with refused("inflate") as f:
        f.create_dataset("x", data=np.zeros(2**26, "i1"), compression="gzip")
    with refused("too deep") as f:
        f.create_group("g/" * 300)


if sys.argv[1] == "make":
    make(sys.argv[2])
else:
    json.dump([listing(h5py.File(path)) for path in sys.argv[2:]], sys.stdout)
