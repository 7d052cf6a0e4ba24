"""Generated programs over the real libstdc++, c10, pybind11 and Thrust.

Each probe puts a type of the library to some question. Most are asked through a trait, so that any
answer makes a valid program, and a lost declaration makes another answer.
"""

from __future__ import annotations

import functools
import importlib.util
import shutil
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from draft import Draft
from trial import Setting, run


@dataclass(frozen=True)
class Library:
    headers: str
    values: tuple[str, ...]  # Expressions. Many do not name their type.
    functions: str  # That argument-dependent lookup may find.
    members: str
    traits: tuple[str, ...] = ()  # Constants about the type @.
    statements: tuple[str, ...] = ()  # Bindings and registrations.


STANDARD = Library(
    "chrono complex memory optional ostream string tuple vector",
    (
        "std::polar(1.0f)",
        "std::to_string(1)",
        "std::string_view()",
        "std::make_pair(1, 2.0)",
        "std::make_tuple(1, 'c')",
        "std::make_optional(1)",
        "std::unique_ptr<int>()",
        "std::vector<bool>()[0]",
        "std::vector<int>().rbegin()",
        "std::chrono::steady_clock::now()",
        "std::chrono::milliseconds(1)",
        "std::byte()",
        "std::make_error_code(std::errc())",
        "std::errc()",
        "&std::generic_category()",
    ),
    "abs conj norm real size data begin stoi make_error_code",
    "size real count value first get base message flip time_since_epoch",
    statements=(
        "auto [a, b] = std::make_tuple(1, 2.0); return a + b;",
        "auto [a, b] = std::div(7, 2); return a + b;",
        "for (auto c : std::to_string(1)) return c;",
        "using namespace std::literals; return (1s + 5ms).count() + (2.0 * 1i).imag();",
        "using namespace std::rel_ops; struct V { bool operator<(V) const { return 1; } "
        "operator bool() const { return 0; } }; return V() > V();",
    ),
)
C10 = Library(
    "c10/core/Device.h c10/util/ArrayRef.h c10/util/BFloat16.h c10/util/complex.h "
    "c10/util/Registry.h c10/util/intrusive_ptr.h c10/util/irange.h",
    (
        "c10::Half()",
        "c10::BFloat16()",
        "c10::polar(1.0f, 2.0f)",
        "c10::kCUDA",
        "c10::Device(c10::kCPU)",
        "c10::IntArrayRef()",
        "c10::IntArrayRef().vec()",
        "c10::SmallVector<int, 2>()",
        "c10::irange(3)",
        "c10::WarningUtils::get_warning_handler()",
    ),
    "str DeviceTypeName isValidDeviceType makeArrayRef capacity_in_bytes size",
    "size real index is_cuda str x process slice begin",
    ("std::is_convertible_v<@, c10::Device>", "c10::is_complex<@>::value"),
    (
        "for (auto i : c10::irange(3)) return i;",
        'c10::Registry<std::string, int*> r; r.Register("a", [] { return nullptr; });',
        "struct T : c10::intrusive_ptr_target {}; return c10::make_intrusive<T>().use_count();",
    ),
)
PYBIND11 = Library(
    "pybind11/pybind11.h pybind11/complex.h pybind11/stl.h",
    (
        "pybind11::none()",
        "pybind11::globals()",
        "pybind11::cast(1)",
        'pybind11::arg("x")',
        'pybind11::str().attr("x")',
        "std::polar(1.0f)",
        "std::vector<int>()",
        "std::make_optional(1)",
    ),
    "len repr hash iter cast len_hint",
    "ptr size is_none begin noconvert ref_count",
    ("sizeof(pybind11::detail::make_caster<@>)", "pybind11::detail::is_pyobject<@>::value"),
    (
        'pybind11::module_().def("f", [](std::vector<float> v) { return v.size(); });',
        'pybind11::module_().def("f", [](std::optional<int>) {}, pybind11::arg("x") = 1);',
        'struct P { int x; }; pybind11::class_<P>({}, "P").def(pybind11::init<>());',
        "for (auto [key, value] : pybind11::dict()) return key.is(value);",
    ),
)
THRUST = Library(
    "thrust/complex.h thrust/pair.h thrust/tuple.h thrust/iterator/counting_iterator.h",
    (
        "thrust::complex<float>()",
        "thrust::polar(1.0, 2.0)",
        "thrust::make_pair(1, 2.0)",
        "thrust::make_tuple(1, 'c')",
        "thrust::make_counting_iterator(0)",
    ),
    "abs conj norm arg sqrt proj get",
    "real first base swap",
    ("sizeof(cuda::std::tuple<@>)", "cuda::std::is_trivially_copyable_v<@>"),
    ("auto [a, b] = thrust::make_tuple(1, 2.0); return a + b;",),
)
LIBRARIES = {"libstdc++": STANDARD, "c10": C10, "pybind11": PYBIND11, "thrust": THRUST}
TRAITS = (
    "sizeof(@)",
    "std::is_trivially_copyable_v<@>",
    "std::is_default_constructible_v<std::hash<@>>",
    "std::is_nothrow_swappable_v<@>",
    "std::is_convertible_v<int, @>",
    "std::is_constructible_v<bool, @>",
    "std::is_polymorphic_v<std::remove_pointer_t<@>>",
    "std::numeric_limits<@>::is_specialized",
)


@functools.cache
def setting_for(name: str, standard: str) -> Setting:
    flags, paths, shared = [], [], []
    if name in ("c10", "pybind11"):
        spec = importlib.util.find_spec("torch")
        assert spec and spec.origin, "Torch is not installed: run `make build`"
        torch = Path(spec.origin).parent
        paths, shared = [f"{torch}/include/"], [f"{torch}/lib/libc10.so"]
        flags = [f"-I{torch}/include", f"-I{sysconfig.get_path('include')}"]
    if name == "thrust":
        paths = [f"{thrust_folder()}/"]
        flags = [f"-I{thrust_folder()}", "-DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP"]
        flags.append(f"-I{thrust_folder().parent}")
    names = f"{LIBRARIES[name].headers} functional limits ostream type_traits utility".split()
    source = "".join(f"#include <{header}>\n" for header in names)
    headers = run(["g++", standard, *flags, "-E", "-x", "c++", "-"], source)[0]
    return Setting("g++", (standard,), ("_/library.h", *paths), tuple(shared), headers)


def thrust_folder() -> Path:
    toolkits = [Path(sysconfig.get_path("purelib"), "nvidia", "cu13"), Path("/usr/local/cuda")]
    if nvcc := shutil.which("nvcc"):
        toolkits.insert(0, Path(nvcc).resolve().parents[1])
    for toolkit in toolkits:
        if (toolkit / "include/cccl/thrust").is_dir():
            return toolkit / "include/cccl"
    raise RuntimeError("no CUDA 13 toolkit has Thrust: run `make build`")


def probe(d: Draft, library: Library) -> None:
    value, other = d.pick(*library.values), d.pick(*library.values, "1", "2.0f", '"a"')
    kind = d.pick("call", "call", "operator", "operator", "member", "trait", "statement")
    if kind == "call":
        name, util = d.pick(*library.functions.split()), d.name("util")
        space = d.space()
        fallback = f"Tag<0> {name}(Any);"
        d.user(f"namespace {util} {{ {fallback} }} namespace {space} {{ {fallback} }}")
        opening = d.pick("", f"using {util}::{name};")
        d.embed(f"((void){name}({value}), 1)", name, opening, space)
    elif kind == "trait":
        trait = d.pick(*TRAITS, *library.traits).replace("@", f"decltype({value})")
        d.embed(
            "0", opening=d.pick("return {};", "if constexpr (bool({})) return 1;").format(trait)
        )
    elif kind == "statement":
        d.embed("0", opening=d.pick(*library.statements))
    else:
        member = d.pick(*library.members.split())
        question = d.pick(f"a.{member}()", f"a.{member}", f"&std::remove_pointer_t<A>::{member}")
        if kind == "operator":
            question = d.pick(
                "a + b", "b * a", "a == b", "a < b", "a += b", "-a", "a | a", "os << a"
            )
        ask = d.name("ask")
        d.user(
            f"template <class A, class B> auto {ask}(std::ostream& os, A a, B b, int) -> "
            f"decltype((void)({question}), 1) {{ return (void)({question}), 1; }} "
            f"int {ask}(std::ostream&, Any, Any, long); extern std::ostream& out;"
        )
        d.embed(f"{ask}(out, {value}, {other}, 0)")
