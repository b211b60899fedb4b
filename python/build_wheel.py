"""Pack the command and the module goqat into a wheel, and print its path. scripts/release runs it.

Usage: build_wheel.py VERSION OS/ARCH STAGE DIST, where STAGE holds the command and its licences.
"""

import base64
import hashlib
import re
import sys
import zipfile
from pathlib import Path

# The command is static, so it runs with any C library. Go needs macOS 12.
PLATFORM_TAGS = {
    "linux/amd64": "manylinux2014_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux2014_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
    "windows/amd64": "win_amd64",
    "windows/arm64": "win_arm64",
}

METADATA = """\
Metadata-Version: 2.4
Name: go-qat
Version: {version}
Summary: Quantization-aware training of Keras and PyTorch models, with exact integer exports
License-File: LICENSE
License-File: THIRD-PARTY.txt
Classifier: Typing :: Typed
Requires-Python: >=3.10
Requires-Dist: numpy>=1.24
Description-Content-Type: text/markdown

{guide}"""


def python_version(version: str) -> str:
    """Spell a version as Python does: v1.2.0-rc.1 is 1.2.0rc1, and any other suffix is a local version."""
    match = re.fullmatch(r"(?:v?(\d+(?:\.\d+)*)(?:-(a|b|rc)(?:lpha|eta)?\.?(\d+))?)?(.*)", version.lower())
    assert match, "every part is optional"
    release, stage, number, rest = match.groups("")
    local = ".".join(re.findall(r"[a-z0-9]+", rest))
    return (release or "0") + stage + number + ("+" + local if local else "")


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def build(version: str, platform: str, stage: Path, dist: Path) -> Path:
    here = Path(__file__).parent
    info, tags = f"go_qat-{version}.dist-info", PLATFORM_TAGS[platform]
    command = "qat.exe" if platform.startswith("windows") else "qat"
    sources = sorted(here.glob("goqat/*.py")) + [here / "goqat/py.typed"]
    guide = (here.parent / "docs/python.md").read_text(encoding="utf-8")
    wheel_text = "Wheel-Version: 1.0\nGenerator: go-qat\nRoot-Is-Purelib: false\n"
    wheel_text += "".join(f"Tag: py3-none-{tag}\n" for tag in tags.split("."))

    files = {f"goqat/{path.name}": path.read_bytes() for path in sources}
    files[f"goqat/bin/{command}"] = (stage / command).read_bytes()
    for name in "LICENSE", "THIRD-PARTY.txt":
        files[f"{info}/licenses/{name}"] = (stage / name).read_bytes()
    files[f"{info}/METADATA"] = METADATA.format(version=version, guide=guide).encode()
    files[f"{info}/WHEEL"] = wheel_text.encode()
    files[f"{info}/entry_points.txt"] = b"[console_scripts]\nqat = goqat._command:main\n"
    record = "".join(record_line(name, content) for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    path = dist / f"go_qat-{version}-py3-none-{tags}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name.startswith("goqat/bin/") else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


if __name__ == "__main__":
    version, platform, stage, dist = sys.argv[1:]
    if platform in PLATFORM_TAGS:
        print(build(python_version(version), platform, Path(stage), Path(dist)))
    else:
        print(f"no wheel for {platform}: want one of {', '.join(PLATFORM_TAGS)}", file=sys.stderr)
