"""Maps three top-level folders into one package. The metadata is in pyproject.toml."""

from setuptools import find_packages, setup

FOLDERS = {
    "ct2serve": "server",
    "ct2serve.converters": "tools/converters",
    "ct2serve.conf": "conf",
}

setup(
    package_dir=FOLDERS,
    packages=[
        *FOLDERS,
        *(f"{root}.{name}" for root, folder in FOLDERS.items() for name in find_packages(folder)),
    ],
    package_data={"": ["py.typed", "*.yaml", "*.json", "static/*"]},
    include_package_data=False,
)
