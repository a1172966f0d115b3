"""Reading files as a user would, without Ray, and following the advice of an error."""

import io
import pickle
import re
import shlex
import tarfile
import tempfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from amc import cli
from amc.data.formats import read_source
from amc.data.options import Reading
from amc.errors import UserError


def read(path, **options):
    """The source, and all its frames, loaded as a Ray task would load them."""
    source = read_source(path, Path(tempfile.mkdtemp(dir=path.parent, prefix=".")), Reading(**options))
    return source, np.concatenate([pickle.loads(pickle.dumps(load))() for _, load in source.parts])


def refusal(path, **options):
    with pytest.raises(UserError) as caught:
        read(path, **options)
    return str(caught.value)


def advice(message):
    """Each option that the message spells out with a value, as the command line would parse it."""
    spelled = re.findall(r"--[a-z-]+ (?:'[^']*'|none|real|planar|interleaved|frames-\w+|\S+,\S*\w|0\b)", message)
    return [
        {k: v for k, v in vars(cli.parse(Reading, "amc", shlex.split(s))).items() if v is not None} for s in spelled
    ]


def at(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def tar(members, mode="w:bz2"):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def hdf5(path, arrays):
    with h5py.File(at(path), "w") as file:
        for name, values in arrays.items():
            file[name] = values.astype(object) if np.asarray(values).dtype.kind == "U" else values


def matlab_73(path, arrays):
    """Axes reversed, complex numbers as pairs, texts as a cell of UTF-16, and a list of texts as a character matrix."""

    def characters(file, name, rows):
        width = max(map(len, rows))
        codes = np.array([np.frombuffer(row.ljust(width).encode("utf-16-le"), "<u2") for row in rows])
        dataset = file.create_dataset(name, data=codes.T)
        dataset.attrs["MATLAB_class"] = np.bytes_("char")
        return dataset

    def put(file, name, values):
        if isinstance(values, str | list):
            return characters(file, name, [values] if isinstance(values, str) else values)
        values = np.asarray(values)
        if values.dtype.kind in "UO":
            cells = [put(file, f"#refs#/{name}{n}", cell).ref for n, cell in enumerate(values.flat)]
            values = np.array(cells, h5py.ref_dtype).reshape(values.shape)
        elif values.dtype.kind == "c":
            values = np.rec.fromarrays([values.real, values.imag], names="real,imag")
        return file.create_dataset(name, data=np.atleast_2d(values.T))

    with h5py.File(at(path), "w", userblock_size=512) as file:
        for name, values in arrays.items():
            put(file, name, values)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
