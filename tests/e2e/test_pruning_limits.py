"""What docs/pruning.md says that pruning does change."""

import subprocess

from test_compile import SM90, Folder, library


def test_verify_reports_an_error_in_library_code_that_is_never_reached(warm_kiln, tmp_path):
    include = library(tmp_path, "inline int never() { return undeclared; }\n")
    project = Folder(warm_kiln, tmp_path / "project", {"a.cpp": "#include <c10/library.h>\n"})
    command = ["g++", include, "-c", "a.cpp"]
    assert project.run(*command)["fallback"] == 0
    assert "undeclared" in project.run(*command, options=["--verify"], status=1)["messages"]


def test_verify_names_a_kernel_that_only_another_librarys_uncalled_function_reaches(
    warm_kiln, tmp_path
):
    header = """\
namespace thrust { namespace cuda { struct Tag {};
  template <class T> __global__ void fill_kernel() {}
  template <class T> void fill(Tag, T) { fill_kernel<T><<<1, 1>>>(); } }
  template <class System> struct Vector { Vector() { fill(System(), 0); } }; }
namespace c10 { inline void never() { thrust::Vector<thrust::cuda::Tag> vector; } }
"""
    source = "#include <c10/library.h>\n__global__ void mine() {}\n"
    project = Folder(warm_kiln, tmp_path / "project", {"k.cu": source})
    command = ["nvcc", SM90, library(tmp_path, header), "-c", "k.cu"]
    assert "fill_kernel<int>" in project.run(*command, options=["--verify"], status=1)["messages"]


def test_debug_information_has_all_data_members_and_on_request_all_others(warm_kiln, tmp_path):
    include = library(tmp_path, "struct A { int unnamed_data; void unnamed_function(); };\n")
    project = Folder(warm_kiln, tmp_path / "project", {"a.cpp": "#include <c10/library.h>\nA a;\n"})

    def described(*flags):
        project.run("g++", include, "-g", *flags, "-c", "a.cpp")
        dump = subprocess.check_output(["readelf", "--debug-dump=info", project.path / "a.o"])
        return [name for name in (b"unnamed_data", b"unnamed_function") if name in dump]

    assert described() == [b"unnamed_data"]
    assert described("-fno-eliminate-unused-debug-types") == [b"unnamed_data", b"unnamed_function"]
