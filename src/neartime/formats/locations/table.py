"""A CSV of file and host, one row for each copy."""

import re

from neartime.formats.delimited import read_rows
from neartime.formats.locations.listing import Block, Listing
from neartime.formats.remarks import Remarks
from neartime.formats.source import Source
from neartime.model.errors import InputError
from neartime.model.units import parse_size

_COLUMNS = {
    heading: column
    for column, headings in {
        "file": "file,files,filename,file name,path,filepath,file path",
        "host": "host,hosts,hostname,host name,node,nodes,worker,location",
        "size": "size,bytes",
    }.items()
    for heading in headings.split(",")
}
_EXPECTED = "expected file,host, or a header that names the columns file, host and size"


def read(source: Source, remarks: Remarks) -> Listing:
    copies: dict[str, Block] = {}
    hosts: dict[str, list[str]] = {}
    columns: list[str] = []
    for number, cells in read_rows(source):
        if cells[0].startswith("#") and not any(cells[1:]):
            continue
        headings = [
            _COLUMNS.get(cell.lower().replace("_", " ").lstrip("# "), "") for cell in cells[:99]
        ]
        if "file" in headings and "host" in headings:
            if copies and not columns:
                raise source.error(number, "the header comes after other rows; put it first")
            columns = headings
            continue
        if any(cells[len(columns) or 2 :]):
            raise source.error(number, f"too many columns; {_EXPECTED}")
        row = dict(zip(columns or ["file", "host"], cells, strict=False))
        file, host = row.get("file"), row.get("host")
        if not file or not host:
            remarks.skip(f"the file or the host is missing; {_EXPECTED}", number)
            continue
        if host.startswith("/"):
            raise source.error(number, f"{host[:80]!r} is a path, not a host; {_EXPECTED}")
        try:
            size = parse_size(row["size"]) if row.get("size") else 1
        except InputError as error:
            raise source.error(number, error) from None
        copies.setdefault(file, Block(file, size, (), number))
        hosts.setdefault(file, []).extend(re.findall(r"[^\s,;]+", host))
    return Listing([Block(f, copy.size, tuple(hosts[f]), copy.line) for f, copy in copies.items()])
