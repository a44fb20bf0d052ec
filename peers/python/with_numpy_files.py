"""NumPy's own readers and writers, with ml_dtypes' types, and Python's for JSON and CSV."""

import csv
import json
import warnings
import zipfile

import numpy as np
from wire import serve


def save(path, array, version, order, byte_order):
    array = np.asarray(array, order=order)
    if byte_order == ">":
        array = array.astype(array.dtype.newbyteorder(">"), order=order)
    with open(path, "wb") as file:
        np.lib.format.write_array(file, array, (version, 0))


def load(path, dtype):
    array = np.load(path)
    return array.view(dtype) if array.dtype.kind == "V" else array


def savez(path, arrays, ids, compressed, zip64):
    """Lower limits make zipfile write all of zip64's records, as it does past 4 GiB."""
    limits = zipfile.ZIP64_LIMIT, zipfile.ZIP_FILECOUNT_LIMIT
    if zip64:
        zipfile.ZIP64_LIMIT, zipfile.ZIP_FILECOUNT_LIMIT = 0, 0
    columns = {f"{name}.T": array.T for name, array in arrays.items()}
    (np.savez_compressed if compressed else np.savez)(path, **arrays, **columns, ids=np.array(ids))
    zipfile.ZIP64_LIMIT, zipfile.ZIP_FILECOUNT_LIMIT = limits


def loadz(path):
    with np.load(path) as archive:
        return {name: array.tolist() if array.dtype.kind == "U" else array for name, array in archive.items()}


def save_unreadable(folder):
    np.save(f"{folder}/object.npy", np.array([[1], [2, 3]], object))
    np.save(f"{folder}/structured.npy", np.zeros(2, [("größe", "f4"), ("名", "i2", (2,))]))
    np.save(f"{folder}/complex.npy", np.zeros(2, np.complex64))
    np.savez(f"{folder}/mixed.npz", x=np.ones(2), y=np.array([{}], object))


def save_text(folder, array, ids):
    with open(f"{folder}/python.jsonl", "w") as file:
        file.writelines(
            json.dumps({"id": id_, "embedding": row.tolist()}) + "\n" for id_, row in zip(ids, array, strict=True)
        )
    with open(f"{folder}/python.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([id_, *row] for id_, row in zip(ids, array, strict=True))
    np.savetxt(f"{folder}/python.txt", array)


def load_text(folder):
    with open(f"{folder}/ours.jsonl", encoding="utf-8") as file:
        records = [json.loads(line) for line in file]
    with open(f"{folder}/ours.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    return [
        [np.array([record["embedding"] for record in records], np.float32), [record["id"] for record in records]],
        [np.array([row[1:] for row in rows], np.float32), [row[0] for row in rows]],
    ]


warnings.filterwarnings("ignore", "Stored array in format")
serve(save, load, savez, loadz, save_unreadable, save_text, load_text)
