"""Compile the core. The rest of the packaging is in pyproject.toml.

A module of `frontend/_core` is compiled if it has a `.pxd` file. They share C structures, so either all of
them are compiled or, with no C compiler or with FRONTEND_COMPILED=0, none is.
"""

import os
import shlex
import shutil
import sys
from pathlib import Path

import Cython
import numpy
from Cython.Build import cythonize
from Cython.Compiler import Options
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

CORE = Path("frontend", "_core")
DECLARATIONS = sorted(CORE.glob("*.pxd"))
MODULES = [path.with_suffix(".py") for path in DECLARATIONS if path.with_suffix(".py").exists()]

# A directive in a source file would override these, and so escape the debug build.
DIRECTIVES = {"language_level": 3, "boundscheck": True, "wraparound": True, "nonecheck": True}
DIRECTIVES |= {"annotation_typing": False, "auto_pickle": False}  # the .pxd files have the C types
DEBUG_DIRECTIVES = DIRECTIVES | {"initializedcheck": True, "overflowcheck": True}
# Type specs make heap types, so that Array can be given the methods of the layers above the core.
MACROS = [("CYTHON_USE_TYPE_SPECS", "1"), ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")]
FLAGS = ["-O2", "-fno-plt", "-g0", "-fwrapv", "-DNDEBUG"]
DEBUG_FLAGS = ["-O0", "-g", "-fwrapv", "-UNDEBUG"]

# Cython refuses these on a class that only its .pxd file makes an extension type, although they work there.
for directive in ("no_gc", "freelist"):
    Options.directive_scopes[directive] += ("class",)


def extensions_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.suffix in (".so", ".pyd")]


class BuildCore(build_ext):
    def run(self) -> None:
        self._built, self._generated = Path(self.build_lib, CORE), Path(self.build_temp, "generated")
        folders = [self._built, CORE] if self.inplace else [self._built]
        wanted = set()
        try:
            try:
                super().run()
            except PlatformError as error:  # how Windows reports that it has no compiler
                self._do_without(error)
            wanted = {Path(self.get_ext_filename(extension.name)).name for extension in self.extensions}
        finally:  # Python would import a stale extension in place of its source
            for path in (path for folder in folders for path in extensions_in(folder)):
                if path.name not in wanted:
                    path.unlink()

    def build_extensions(self) -> None:
        try:
            self._try_the_compiler()
        except (CCompilerError, ExecError, OSError) as error:
            return self._do_without(error)
        # The user's flags come last, where they win.
        flags = [*(DEBUG_FLAGS if self.debug else FLAGS), *shlex.split(os.environ.get("CFLAGS", ""))]
        directives = DEBUG_DIRECTIVES if self.debug else DIRECTIVES
        self._start_afresh_unless_built_with(flags, directives, MACROS)
        self.parallel = self.parallel or min(os.cpu_count() or 1, len(self.extensions))
        translated = cythonize(
            self.extensions,
            build_dir=str(self._generated),
            compiler_directives=directives,
            nthreads=self.parallel,
        )
        sources = {extension.name: extension.sources for extension in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]
            extension.define_macros = MACROS
            extension.include_dirs = [numpy.get_include()]
            extension.extra_compile_args = flags if self.compiler.compiler_type == "unix" else []
        super().build_extensions()

    def _try_the_compiler(self) -> None:
        """Build a trivial file, to tell a missing compiler or header from an error in our code."""
        source = Path(self.build_temp, "trial.c")
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text("#include <Python.h>\nint trial(void) { return 0; }\n")
        objects = self.compiler.compile([str(source)], output_dir=self.build_temp)
        self.compiler.link_shared_object(objects, str(source.with_suffix(".out")))

    def _do_without(self, cause: Exception) -> None:
        print(f"warning: the core is left uncompiled, as C cannot be compiled: {cause}", file=sys.stderr)
        self.extensions = []

    def _start_afresh_unless_built_with(self, *options: object) -> None:
        """Rebuild everything if a `.pxd` file, an option or Cython has changed. `.py` files go by mtime."""
        inputs = repr([Cython.__version__, options, [(path.name, path.read_text()) for path in DECLARATIONS]])
        record = self._generated / "inputs"
        if self.force or not record.exists() or record.read_text() != inputs:
            shutil.rmtree(self._generated, ignore_errors=True)
            for path in extensions_in(self._built):
                path.unlink()
            self._generated.mkdir(parents=True)
            record.write_text(inputs)


if __name__ == "__main__":
    modules = [] if os.environ.get("FRONTEND_COMPILED") == "0" else MODULES
    setup(
        ext_modules=[Extension(".".join(path.with_suffix("").parts), [path.as_posix()]) for path in modules],
        cmdclass={"build_ext": BuildCore},
    )
