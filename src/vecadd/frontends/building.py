"""Compiles a file with nvcc, and links it to the stand-in or to the real runtime."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from vecadd.compiling import nvcc
from vecadd.compiling.binary import BOOK_ARCH
from vecadd.compiling.errors import CompileError, ToolchainError
from vecadd.compiling.source_file import decode
from vecadd.display import Code
from vecadd.frontends.notes import Notes, Uncovered
from vecadd.sanitizer.place import Place
from vecadd.system.saving import atomic_write

_HERE = Path(__file__).parent
_REMOVED = re.compile(
    r'"(cudaThread\w+)" is undefined|"cudaDeviceProp" has no member "(\w+)"'
    r'|to "(cudaMemLocation)"'
)
_ABSENT = re.compile(r"fatal error: (\S+): No such file")
_PER_THREAD = "CUDA_API_PER_THREAD_DEFAULT_STREAM"
_OPTIONS = (
    *("-g", "-lineinfo", "-w", "-include", "../defines.h", "-I../absent"),
    *("--keep", "--keep-dir", "..", "-c", "-o", "../object"),
)
_LIBRARIES = {
    **{"cublas": "cuBLAS", "cudnn": "cuDNN", "cufft": "cuFFT", "curand": "cuRAND"},
    **{"cusparse": "cuSPARSE", "cusolver": "cuSOLVER", "nccl": "NCCL", "npp": "NPP"},
    **{"nvrtc": "NVRTC", "nvml": "NVML", "nv(tx|ToolsExt)": "NVTX"},
    **{"(mpi.h|MPI_)": "MPI", "(torch|ATen)/": "PyTorch's C++ library"},
    "(gl[A-Z]|glut|GL/)": "OpenGL",
    "cu[A-Z]": "CUDA's driver API",
}
_FEATURES = {
    "requires separate compilation mode": "a launch from within a kernel",
    "texture is not a template": "a texture reference",
}


@dataclass(frozen=True)
class Source:
    """A program's `code`, its include `folders`, and the macros that it `defines`.

    The first folder is the one that holds the file itself.
    """

    code: Code
    folders: Sequence[Path] = ()
    defines: Sequence[str] = ()

    def __post_init__(self) -> None:
        for folder in self.folders:
            if not folder.is_dir():
                raise FileNotFoundError(f"there is no folder {folder}")
        for each in self.defines:
            if not re.fullmatch(r"[A-Za-z_]\w*(=.*)?", each):
                raise ValueError(f"-D takes NAME or NAME=VALUE, but was given {each!r}")


class Build:
    """Compiles `source`, followed by the text `after`, in `folder` for `arch`.

    nvcc passes its arguments to a shell, so it never gets a name that the user chose.
    `removed` names an API that the file uses and this CUDA release no longer has.
    `may_not_block` says whether the program can create a non-blocking stream, and
    `is_per_thread` whether each of its threads has a default stream of its own.
    """

    def __init__(
        self, source: Source, folder: Path, arch: int = BOOK_ARCH, after: str = ""
    ) -> None:
        self.source, self.folder, self.removed = source, folder.resolve(), ""
        self.name = source.code.filename
        self.stem = re.sub(r"^\W|[^\w.-]", "_", Path(self.name).stem, flags=re.ASCII)
        self._main = self.folder / "source" / f"{self.stem}.cu"
        self._main.parent.mkdir()
        self._main.write_text(f"{source.code}\n\n{after}", "utf-8")
        pairs = (each.partition("=") for each in source.defines)
        defines = (f"#define {k} {value if eq else 1}\n" for k, eq, value in pairs)
        (self.folder / "defines.h").write_text("".join(defines), "utf-8")
        self._openmp = ["-fopenmp"] * bool(re.search(r"omp\.h|pragma omp", source.code))
        (self.folder / "absent").mkdir()
        options = [
            f"-arch=sm_{arch}",
            *_OPTIONS,
            *(f"-Xcompiler={x}" for x in self._openmp),
        ]
        for k, each in enumerate([*source.folders, _HERE / "headers"]):
            (self.folder / f"headers{k}").symlink_to(each.resolve())
            options.append(f"-I../headers{k}")
        self._compile([*options, self._main.name])
        self.ptx = decode((self.folder / f"{self.stem}.ptx").read_bytes())
        self.cubin = next(self.folder.glob(f"{self.stem}*.cubin")).read_bytes()
        self._texts = {self._main: str(source.code)}
        object_code = (self.folder / "object").read_bytes()
        self.may_not_block = b"cudaStreamCreateWith" in object_code
        self.is_per_thread = any(x.startswith(_PER_THREAD) for x in source.defines)

    def _compile(self, options: list[str]) -> None:
        """Run nvcc, and retry with stubs for missing library headers and old APIs."""
        needed = None  # many files include a library's header and never use it
        while output := self._run(nvcc.find().path, *options):
            error, header = self._error_for(output), _ABSENT.search(output)
            if header and isinstance(error, Uncovered) and "/" not in header[1]:
                (self.folder / "absent" / header[1]).touch(exist_ok=False)
                needed = needed or error
            elif not self.removed and (found := _REMOVED.search(output)):
                self.removed = found[1] or found[2] or "an int for a cudaMemLocation"
                options = ["-include", "vecadd_removed.h", *options]
            else:
                raise needed or error

    def note_in(self, notes: Notes) -> None:
        """Add the assumptions that the build made to `notes`."""
        if self.removed:
            notes.assume(
                f"That it is meant for an older CUDA. It uses {self.removed}, which "
                f"CUDA {nvcc.find().release} no longer has, and that was supplied."
            )

    def link(self, real: bool = False) -> Path:
        """Link the program to the stand-in runtime, or to the `real` CUDA runtime."""
        libraries = nvcc.find().headers.parent
        runtime = [
            f"-L{libraries}/lib",
            f"-L{libraries}/lib64",
            "-lcudart_static",
            "-lrt",
        ]
        program = self.folder / "program"
        if program.exists():
            return program
        # At fixed addresses, a backtrace can be read from outside.
        start = "g++", "-no-pie", "-pthread", *self._openmp, "../object", "-o", program
        # The table of library functions must not share a page with data that we guard.
        rest = runtime if real else [_stand_in(), "-Wl,-z,relro,-z,now"]
        if output := self._run(*start, *rest, "-ldl"):
            raise self._error_for(output)
        return program

    def text_of(self, file: str) -> tuple[str, str]:
        """Return the name for reports, and the text, of a file that nvcc names."""
        path = (self._main.parent / file).resolve()
        if path not in self._texts:
            text = decode(path.read_bytes()) if path.is_file() else ""
            self._texts[path] = text.replace("\r\n", "\n")
        return "" if path == self._main else path.name, self._texts[path]

    def place(self, file: str, line: int) -> Place | None:
        """Return that source line, or None if it is not in the user's own code."""
        path = (self._main.parent / file).resolve()
        system_folders = (
            Path("/usr/include"),
            Path("/usr/lib"),
            nvcc.find().headers,
            self.folder,
            _HERE,
        )
        if path != self._main and any(map(path.is_relative_to, system_folders)):
            return None
        name, text = self.text_of(file)
        return Place(line, name, text) if 0 < line <= text.count("\n") + 1 else None

    def _run(self, *command: object) -> str:
        return nvcc.run_compiler(command, self._main.parent, self.name)

    def _error_for(self, output: str) -> Exception:
        header = _ABSENT.search(output)
        missing = header or re.search(r"undefined reference to `(.*)'", output)
        if missing:
            for start, library in _LIBRARIES.items():
                if re.match(start, missing[1]):
                    return Uncovered(f"{library} ({missing[1]})")
        for words, feature in _FEATURES.items():
            if words in output:
                return Uncovered(feature)
        if header:
            return CompileError(
                f"{self.name} includes {header[1]}, which is neither beside it nor in "
                "a folder given with -I"
            )
        if missing and missing[1] == "main":
            return CompileError(
                f"{self.name} has no main. For a kernel alone, use vecadd check."
            )
        if missing:
            return CompileError(
                f"{self.name} uses {missing[1]}, and does not define it. A program "
                "is one file and its headers: #include any other source file."
            )
        output = re.sub(
            r"\.\./headers\d+/", "", output.replace(self._main.name, self.name)
        )
        output = re.sub(r"/\S*/include/", "", output)
        lines = "\n".join(output.splitlines()[:40])
        return CompileError(f"{self.name} does not compile:\n{lines}")


def _stand_in() -> Path:
    """Compile stand_in.cpp, unless its object file is already in the cache."""
    text = (_HERE / "stand_in.cpp").read_text()
    headers = nvcc.find().headers
    header = decode((headers / "cuda_runtime_api.h").read_bytes())
    declared = {*re.findall(r"extern .*CUDARTAPI (cuda\w+)\(", header)}
    own = re.findall(r"(?m)^cudaError_t (cuda\w+)\(", text)
    others = sorted(name for name in declared if name.removesuffix("_v2") not in own)
    others += ["cudaProfilerStart", "cudaProfilerStop", "vecaddReady"]
    text += 'extern "C" {{\n{}}}\n'.format("".join(f"FORWARD({x})\n" for x in others))
    digest = hashlib.sha256((text + header).encode()).hexdigest()[:16]
    kept = user_cache_path("vecadd", ensure_exists=True) / f"stand_in_{digest}.o"
    if not kept.exists():
        with atomic_write(kept) as draft:
            (source := draft.with_suffix(".cpp")).write_text(text)
            command = (
                "g++",
                "-std=c++17",
                "-w",
                f"-I{headers}",
                "-c",
                source,
                "-o",
                draft,
            )
            if output := nvcc.run_compiler(command, draft.parent, "the stand-in"):
                raise ToolchainError(
                    f"g++ cannot compile the stand-in runtime:\n{output}"
                )
    return kept
