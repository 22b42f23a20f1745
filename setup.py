"""Maps three top-level folders into one package, and builds the optional CPU kernels.

The metadata is in pyproject.toml.
"""

import os
import runpy
import sysconfig

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

FOLDERS = {
    "ct2serve": "server",
    "ct2serve.converters": "tools/converters",
    "ct2serve.conf": "conf",
}


def kernels() -> list[Extension]:
    """Plain shared libraries. The install goes on without any that fails to compile."""
    if sysconfig.get_platform() != "linux-x86_64":
        return []
    build = runpy.run_path("server/kernels/build.py")
    return [
        Extension(
            f"ct2serve.kernels._{name}",
            sources=[os.fspath(build["SOURCES"] / build["MAIN_SOURCE"])],
            depends=[os.fspath(path) for path in build["source_files"]()],
            extra_compile_args=build["compiler_flags"](instructions),
            libraries=["dl"],
            optional=True,
        )
        for name, instructions in build["INSTRUCTION_SETS"].items()
    ]


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = None  # The libraries share a source file, and so its object file's name.
        self.force = True  # File times miss a change of flags, or a checkout of older sources.


setup(
    package_dir=FOLDERS,
    packages=[
        *FOLDERS,
        *(f"{root}.{name}" for root, folder in FOLDERS.items() for name in find_packages(folder)),
    ],
    package_data={
        "": ["py.typed", "*.yaml", "*.json", "static/*", "static/*/*"],
        "ct2serve.kernels": ["src/*"],
        "ct2serve.speech.audio": ["silero.*"],
    },
    include_package_data=False,
    ext_modules=kernels(),
    cmdclass={"build_ext": BuildKernels},
)
