"""Makes small native files and wheels, for the audit's tests and as the fuzzers' first inputs."""

import base64
import hashlib
import struct
import subprocess
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path


def shared_library(path: Path, source: str, *flags: object, language: str = "c") -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["g++" if language == "c++" else "gcc", "-shared", "-fPIC", "-x", language, "-"]
    command += ["-x", "none", "-o", str(path), *map(str, flags)]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def section_source(name: str, content: bytes) -> str:
    """C source that puts `content` in the section `name`."""
    numbers = ",".join(map(str, content))
    return f'asm(".pushsection {name},\\"a\\"\\n.byte {numbers}\\n.popsection");\n'


def fatbin(*targets: str, ptx_version: tuple[int, int] = (8, 0)) -> bytes:
    """A fat binary with a stand-in image for each target, such as "sm_90a" or "compute_80"."""
    entries = b""
    for target in targets:
        kind, name = target.split("_")
        flags = 0x11 | {"a": 0x100000, "f": 0x200000}.get(name[-1], 0)
        entries += struct.pack("<HHIQ8x", 1 if kind == "compute" else 2, 0x101, 64, 8)
        entries += struct.pack("<HHI8xQ16x", *ptx_version[::-1], int(name.rstrip("af")), flags)
        entries += b"an image"
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def offload_bundle(*targets: str, compressed: bool = False) -> bytes:
    ids = ["host-x86_64-unknown-linux--"] + [f"hipv4-amdgcn-amd-amdhsa--{t}" for t in targets]
    bundle = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids))
    for name in ids:
        bundle += struct.pack("<QQQ", 0, 8, len(name)) + name.encode()
    if not compressed:
        return bundle
    packed = zlib.compress(bundle)
    return b"CCOB" + struct.pack("<HHIIQ", 2, 0, 24 + len(packed), len(bundle), 0) + packed


def macho(
    macos: tuple[int, int] = (11, 0),
    needed: Sequence[str] = (),
    rpaths: Sequence[str] = (),
    undefined: Sequence[str] = (),
) -> bytes:
    """An arm64 bundle with nothing but load commands and symbols."""

    def named(kind: int, name: str, gap: int) -> bytes:
        text = name.encode() + bytes(8 - (len(name) + 4) % 8 + 4)
        return struct.pack("<III", kind, 12 + gap + len(text), 12 + gap) + bytes(gap) + text

    commands = [struct.pack("<6I", 0x32, 24, 1, macos[0] << 16 | macos[1] << 8, 0, 0)]
    commands += [named(0xC, name, 12) for name in needed]
    commands += [named(0x8000001C, name, 0) for name in rpaths]
    symbols, names = b"", b"\0"
    for name in undefined:
        symbols += struct.pack("<IBBHQ", len(names), 1, 0, 0, 0)
        names += f"_{name}\0".encode()
    end = 32 + sum(map(len, commands)) + 24
    commands.append(struct.pack("<6I", 2, 24, end, len(undefined), end + len(symbols), len(names)))
    header = struct.pack("<8I", 0xFEEDFACF, 0x100000C, 0, 8, len(commands), end - 32, 0, 0)
    return header + b"".join(commands) + symbols + names


def wheel(path: Path, files: Mapping[str, bytes], metadata: str = "") -> Path:
    """A sound wheel, whose name and tags are those in the file name."""
    name, version, tag = path.stem.split("-", 2)
    info = f"{name}-{version}.dist-info"
    members = dict(files)
    members[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}".encode()
    )
    members[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    record = "".join(f"{file},{record_hash(data)},{len(data)}\n" for file, data in members.items())
    members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file, data in members.items():
            archive.writestr(file, data)
    return path


def record_hash(data: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
