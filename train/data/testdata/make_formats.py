"""Write images and masks under the given folder, and what Pillow reads from them."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageOps

root = Path(sys.argv[1])
rng = np.random.default_rng(0)
golden = {}
PHOTOMETRIC, ORIENTATION, PLANAR = 262, 274, 284


def save(image, name, **options):
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def turned(orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return exif


def case(image, name, mode="RGB", **options):
    with open(save(image, name, **options), "rb") as file:
        golden[name] = np.asarray(ImageOps.exif_transpose(Image.open(file)).convert(mode))


coarse = Image.fromarray(rng.integers(0, 256, (5, 6, 3), dtype=np.uint8))
photo = coarse.resize((37, 29), Image.BICUBIC)
translucent = Image.merge("RGBA", [*photo.split(), photo.convert("L")])

for n in range(1, 9):
    case(photo, f"exact/{n}.png", exif=turned(n))
    case(photo, f"exact/{n}.tif", exif=turned(n))
    case(photo, f"exact/{n}.webp", exif=turned(n), lossless=True)
    case(photo, f"jpeg/{n}.jpg", exif=turned(n), xmp=b"<x/>")
little = turned(6)
little.endian = "<"
case(photo, "jpeg/little.jpg", exif=little)
case(photo, "jpeg/a.jfif")
case(photo, "jpeg/a.JPE")
for mode in ["RGB", "L", "P", "1"]:
    for compression in ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"]:
        name = f"exact/{mode}-{compression}.tiff"
        case(photo.convert(mode), name, compression=compression)
case(photo.convert("1"), "exact/fax.tif", compression="group4")
case(photo.convert("1"), "exact/ink.tif", compression="group4", tiffinfo={PHOTOMETRIC: 0})
case(translucent, "exact/alpha.tif", "RGBA")
for mode, extension in [("RGB", "ppm"), ("L", "pgm"), ("1", "pbm")]:
    case(photo.convert(mode), f"exact/a.{extension}")

deep = rng.integers(0, 65536, (7, 9), dtype=np.uint16)
for name in ["deep/a.png", "deep/a.tif", "deep/a.pgm"]:
    path = save(Image.fromarray(deep), name)
    golden[name] = np.asarray(Image.open(path))[..., None] / 257
save(Image.fromarray(deep.astype(">u2")), "deep/big-endian.tif")
golden["deep/big-endian.tif"] = deep[..., None] / 257

save(photo, "refused/pages.tif", save_all=True, append_images=[photo])
save(photo.convert("F"), "refused/float.tif")
save(photo, "refused/jpeg.tif", compression="jpeg")
save(photo, "refused/planar.tif", tiffinfo={PLANAR: 2})

# Three masks of four classes, of which the last has only one.
classes = [np.asarray(band) // 64 for band in photo.split()[:2]]
classes.append(np.full_like(classes[0], 3))
binary = [c // 2 for c in classes]


def masks(folder, arrays, extension="png", convert=lambda mask: mask, **options):
    for i, array in enumerate(arrays):
        save(photo, f"{folder}/images/{i}.png")
        mask = convert(Image.fromarray(array))
        save(mask, f"{folder}/masks/{i}.{extension}", **options)


def mask_case(name, want, *args, **options):
    masks(f"masks/{name}", *args, **options)
    resized = [Image.fromarray(a).resize((64, 16), Image.NEAREST) for a in want]
    golden[f"masks/{name}"] = np.stack(resized)


def painted(palette):
    def paint(mask):
        mask.putpalette(palette())
        return mask

    return paint


colours = painted(lambda: [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
white = [b * 255 for b in binary]
for extension in ["png", "tif", "bmp", "gif", "pgm"]:
    mask_case(f"grey-{extension}", classes, classes, extension)
    mask_case(f"white-{extension}", binary, white, extension)
mask_case("palette", classes, classes, convert=colours)
greys = painted(lambda: np.repeat([0, 85, 170, 255], 3).tolist())
mask_case("grey-palette", classes, classes, convert=greys)
mask_case("rgb", classes, classes, convert=lambda mask: mask.convert("RGB"))
mask_case("bits", binary, [b > 0 for b in binary])
mask_case("deep", classes, [c.astype(np.uint16) for c in classes])
mask_case("jpeg", binary, white, "jpg")
mask_case("rgb-jpeg", binary, white, "jpg", lambda mask: mask.convert("RGB"))

masks("refused/colour", classes, convert=lambda mask: colours(mask).convert("RGB"))
masks("refused/soft", white, convert=lambda m: m.filter(ImageFilter.GaussianBlur(1)))
masks("refused/transparent", [np.dstack([0 * w, w]) for w in white])
masks("refused/jpeg-classes", classes, "jpg")
masks("refused/jpeg-greys", [c * 85 for c in classes[:2]], "jpg")
at_random = painted(lambda: rng.integers(0, 256, 12).tolist())
masks("refused/repainted", classes, convert=at_random)
masks("refused/inverted", binary, convert=painted(lambda: [255, 255, 255, 0, 0, 0]))
masks("refused/on-their-side", classes)
save(photo, "refused/on-their-side/images/0.png", exif=turned(6))

np.savez(root / "pillow.npz", **golden)
