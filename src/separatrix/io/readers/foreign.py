"""Data that can't be read rightly here. Its first bytes or its folder show what it is."""

import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from separatrix.tables.cells.table import DataError, listing

FIRST_BYTES = 512

_CONVERT = "Save the table as CSV or Parquet."
_UNPACK = "Unpack it first."
_FORMATS = (
    (rb"PARE.*\0", "an encrypted Parquet file", "Decrypt it first."),
    (rb"ARROW1\0|FEA1.*\0|\xff{4}.{3}\0", "an Arrow or Feather file", _CONVERT),
    (rb"ORC.*\0", "an ORC file", _CONVERT),
    (rb"Obj\x01", "an Avro file", _CONVERT),
    (rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01\0", "a Stata file", _CONVERT),
    (rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", "a SAS file", _CONVERT),
    (rb"\$FL[23]@", "an SPSS file", _CONVERT),
    (rb"(RDX[23]\n)?X\n\0\0\0[\x02\x03]", "an R data file", _CONVERT),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _CONVERT),
    (rb"\x89HDF|CDF[\x01\x02]", "an HDF5 or netCDF file", _CONVERT),
    (rb"\x93NUMPY", "a NumPy file", _CONVERT),
    (rb"\x80[\x02-\x05]", "a Python pickle", _CONVERT),
    (rb"SQLite format 3\0|.{8}DUCK.*\0", "a database", _CONVERT),
    (rb"%PDF-", "a PDF document", _CONVERT),
    (rb'\s*\[?\s*\{\s*"', "JSON", _CONVERT),
    (rb"\s*<(\?xml|(?i:!doctype|html|table))", "XML or HTML", _CONVERT),
    (rb"separatrix model.*\0", "a model", "Give the model first, and then the data."),
    (rb".{257}ustar[\0 ]", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf|Rar!\x1a", "a 7z or RAR archive", _UNPACK),
    (rb"\x04\x22\x4d\x18|\xff\x06\0\0sNaPpY|\x1f\x9d", "compressed by lz4, snappy or Z", _UNPACK),
    (rb"\x1f\x8b|\xfd7zXZ\0|\x28\xb5\x2f\xfd", "compressed twice", _UNPACK),
)

# Their folders also hold deleted and replaced rows, which only the log tells from the current ones.
_VERSIONED_TABLES = {
    "_delta_log": "a Delta",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json": "an Iceberg",
}


def refuse_foreign_format(start: bytes) -> None:
    for pattern, name, remedy in _FORMATS:
        if re.match(pattern, start[:FIRST_BYTES], re.DOTALL):
            raise DataError(f"This is {name}, which separatrix doesn't read. {remedy}")


def refuse_versioned_tables(files: Iterable[str]) -> None:
    folders = {Path(file).absolute().parent for file in files}
    for folder in sorted(folders.union(*(each.parents for each in folders))):
        for marker, name in _VERSIONED_TABLES.items():
            if any(folder.glob(marker)):
                raise DataError(
                    f"{folder} is {name} table, whose files also hold rows that were deleted or "
                    "replaced. Export its current rows to Parquet or CSV."
                )


def only_member(stream: Any) -> Any:
    """The file inside a zip archive, or None if the archive is an office document."""
    try:
        return _only_member(zipfile.ZipFile(stream))
    except NotImplementedError as error:
        problem = f"The zip archive uses a rare feature, such as Deflate64 ({error})."
        raise DataError(f"{problem} {_UNPACK}") from None


def _only_member(archive: zipfile.ZipFile) -> Any:
    members = [each for each in archive.infolist() if not each.is_dir()]
    if any(each.flag_bits & 1 for each in members):
        raise DataError(f"The zip archive is encrypted. {_UNPACK}")
    names = [each.filename for each in members if not each.filename.startswith("__MACOSX/")]
    if "[Content_Types].xml" in names or "mimetype" in names:
        return None
    if len(names) != 1:
        raise DataError(f"The archive should hold one file, and holds {listing(names) or 'none'}.")
    return archive.open(names[0])
