import ctypes
import sys

from ct2serve.hosting.resources import devices


def test_cublas_is_taken_from_its_python_package_without_a_library_path(tmp_path, monkeypatch):
    files = [tmp_path / "nvidia" / "cublas" / name for name in devices._CUBLAS_FILES]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    loaded = []
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "nvidia", raising=False)
    monkeypatch.setattr(ctypes, "CDLL", lambda path, **options: loaded.append(path))
    assert devices.load_cublas.__wrapped__()
    assert loaded == list(map(str, files))
