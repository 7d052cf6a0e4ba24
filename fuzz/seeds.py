"""First inputs for the fuzzers: a function here, named after its target, fills a folder."""

import io
import re
import shutil
import struct
import subprocess
import tarfile
import zipfile
from pathlib import Path

import native_files

LIBRARY = """
int puts(const char*);
namespace a { template <class T> int f(T) { return puts(""); } template int f(long); }
extern "C" void* malloc(unsigned long);
void* g() { return malloc(1); }
"""
KERNEL = ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }\n" + " " * 300
TESTS = Path(__file__).resolve().parents[1] / "tests"


def write_each(folder: Path, texts: list[str]) -> None:
    for number, text in enumerate(texts):
        (folder / f"seed-{number}").write_text(text)


def raw_strings(file: Path) -> list[str]:
    return re.findall(r'R"\((.*?)\)"', file.read_text(), re.DOTALL)


def nvcc_plan(folder: Path) -> None:
    write_each(folder, raw_strings(TESTS / "compile" / "command_test.cpp"))


def command_line(folder: Path) -> None:
    lines = [
        "-c a.cu -o a.o -MD -MF a.d -I inc -t 4 -gencode=arch=compute_90,code=[sm_90,compute_90]",
        "--compile a.cu --output-file=a.o --compiler-options '-fPIC,-O2' -ccbin g++ -rdc=true",
        '-x c++ -c "a b.c" -isystem /usr -include x.h -DA=\\"1\\" -std=c++17 -MMD -MT t -Wp,-v @r',
        "-shared a.o b.a -L lib -lm -Wl,-rpath,$ORIGIN,--version-script=v -o a.so",
        "-c a.hip --offload-arch=gfx90a -fno-gpu-rdc -o a.o",
    ]
    write_each(folder, lines)


def prune(folder: Path) -> None:
    parts = [text for file in sorted(TESTS.glob("prune/*.cpp")) for text in raw_strings(file)]
    texts = [
        f'# 1 "user"\n# 1 "lib" 1 3\n{part}\n# 2 "user" 2\n{parts[(number + 1) % len(parts)]}\n'
        for number, part in enumerate(parts)
    ]
    write_each(folder, texts)


def nix(folder: Path) -> None:
    lines = (TESTS / "nix" / "cases.nix").read_text().splitlines()
    recipes = [file.read_text() for file in TESTS.glob("recipes/*/default.nix")]
    write_each(folder, [f"{{ {line} }}" for line in lines] + recipes)


def arch(folder: Path) -> None:
    lists = [
        "8.0;9.0a 12.0+PTX",
        "sm_90,compute_100f",
        "Hopper+PTX\uff1b75",
        "gfx90a:xnack-;gfx1100",
    ]
    write_each(folder, lists)


def elf(folder: Path) -> None:
    source = LIBRARY + native_files.section_source(".nv_fatbin", native_files.fatbin("sm_80"))
    small = ["-nostartfiles", "-Wl,-z,noseparate-code,-z,norelro,-rpath,$ORIGIN,-soname,a.so"]
    for style in ("gnu", "sysv"):
        flags = [*small, f"-Wl,--hash-style={style},--default-symver"]
        library = native_files.shared_library(folder / style, source, *flags, language="c++")
        without_sections = bytearray(library.read_bytes())
        without_sections[40:48] = bytes(8)
        (folder / f"{style}-stripped").write_bytes(without_sections)
    native_files.shared_library(folder / "object", source, "-c", language="c++")


def gpu_code(folder: Path) -> None:
    (folder / "fatbin").write_bytes(native_files.fatbin("sm_90a", "compute_80") * 2)
    for compressed in (False, True):
        bundle = native_files.offload_bundle("gfx90a:xnack-", "gfx1100", compressed=compressed)
        (folder / f"bundle-{compressed}").write_bytes(bundle + bytes(8) + bundle)
    if shutil.which("fatbinary"):
        (folder / "k.ptx").write_text(KERNEL)
        for mode in ("speed", "size"):
            flags = [f"--create={mode}", "--compress-all", f"--compress-mode={mode}"]
            image = "--image3=kind=ptx,sm=80,file=k.ptx"
            subprocess.run(["fatbinary", "-64", *flags, image], cwd=folder, check=True)


def macho(folder: Path) -> None:
    part = native_files.macho(needed=["@rpath/a"], rpaths=["@loader_path"], undefined=["Py_X"])
    (folder / "plain").write_bytes(part)
    header = struct.pack(">7I", 0xCAFEBABE, 1, 0x100000C, 0, 28, len(part), 0)
    (folder / "universal").write_bytes(header + part)


def zip(folder: Path) -> None:
    native_files.wheel(folder / "a-1-py3-none-any.whl", {"a/b.py": b"x = 1\n" * 20})
    with zipfile.ZipFile(folder / "stored", "w") as archive:
        archive.writestr("a/", b"")
        with archive.open("a/b", "w", force_zip64=True) as member:
            member.write(b'Name: a\n b\n"c,d",e\n')
        link = zipfile.ZipInfo("a/link")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, b"../a/b")


def extract(folder: Path) -> None:
    zip(folder)
    members = [
        ("a", tarfile.DIRTYPE, ""),
        ("a/file", tarfile.REGTYPE, ""),
        ("a/soft", tarfile.SYMTYPE, ".."),
        ("a/hard-\u00e9", tarfile.LNKTYPE, "a/file"),
    ]
    for style in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        plain = io.BytesIO()
        with tarfile.open(fileobj=plain, mode="w", format=style) as archive:
            for name, kind, target in members:
                info = tarfile.TarInfo(name)
                info.type, info.linkname = kind, target
                info.size = 4 if kind == tarfile.REGTYPE else 0
                archive.addfile(info, io.BytesIO(b"text"))
        (folder / f"tar-{style}").write_bytes(plain.getvalue()[:4608])
    for compression in ("gztar", "bztar", "xztar"):
        shutil.make_archive(str(folder / "packed"), compression, folder, "stored")
