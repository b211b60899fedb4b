"""Write folders of images in many formats under the given folder."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

root = Path(sys.argv[1])
rng = np.random.default_rng(0)


def picture(mode, size):
    coarse = Image.fromarray(rng.integers(0, 256, (5, 6, 4), dtype=np.uint8))
    rgba = Image.merge("RGBA", [band.resize(size, Image.BICUBIC) for band in coarse.split()])
    if mode == "I;16":
        return Image.fromarray(np.asarray(rgba)[..., 0].astype(np.uint16) * 256 + 200)
    return rgba.convert(mode)


def save(name, mode, size=(37, 29), **options):
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(mode, size).save(path, **options)
    return path


for name, mode in [
    ("b/10.png", "RGB"),
    ("b/2.PNG", "RGBA"),
    ("b/deep/er/a.png", "L"),
    ("b/deep-x/a.png", "LA"),
    ("b/z.png", "P"),
    ("B2/a.png", "L"),
    ("10/a.png", "RGB"),
    ("2/a.png", "RGB"),
    ("é/a.png", "RGB"),
]:
    save(f"lossless/{name}", mode)
save("lossless/train/small.png", "RGB", (5, 7))
save("lossless/train/same.png", "RGB", (24, 16))
(root / "lossless/a empty").mkdir()
(root / "lossless/b/notes.txt").write_text("stray")
save("colour/a/a.gif", "RGB")  # Keras reads these two only in colour
save("colour/a/a.bmp", "RGB")
save("colour/a/a.png", "1")  # TensorFlow would give it an alpha of 1, not 255
for sampling in range(3):
    save(f"jpeg/a/{sampling}.jpg", "RGB", subsampling=sampling)
save("jpeg/a/grey.jpeg", "L")
save("jpeg/a/progressive.jpg", "RGB", progressive=True)

# Keras passes over WebP files, so it gets Pillow's decoding of them as PNG.
for name, mode, lossless in [
    ("a", "RGB", False),
    ("b", "RGBA", False),
    ("c", "RGBA", True),
]:
    path = save(f"webp/a/{name}.webp", mode, lossless=lossless)
    (root / "webp-as-png/a").mkdir(parents=True, exist_ok=True)
    Image.open(path).save(root / f"webp-as-png/a/{name}.png")

save("deep/a/a.png", "I;16")
save("elsewhere/linked.png", "RGB")
(root / "lossless/b/link").symlink_to(root / "elsewhere")
