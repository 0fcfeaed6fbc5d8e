"""The output of `hdfs fsck PATH -files -blocks -locations`, from Hadoop 1 to 3."""

import re

from neartime.formats.locations.listing import Block, Listing
from neartime.formats.remarks import Remarks
from neartime.formats.source import Source
from neartime.model.errors import InputError

_COMMAND = "hdfs fsck PATH -files -blocks -locations"
_SIGNS = re.compile(r"^[ \t]*(FSCK started by |\d+\. \S*blk_-?\d)", re.MULTILINE)
_FILE = re.compile(r"(/.*?) [0-9]+ bytes, (erasure-coded)?")
_BLOCK = re.compile(r"[0-9]+\. \S*+ len=([0-9]{1,18})\b([^\[]*)(.*)")
# An address with its port, behind a rack (`-racks`) or a bracket. It may be IPv6, in brackets.
_REPLICA = re.compile(r"[\[ ](?:(/[^\s,\[]*)/)?(?:\[([0-9a-fA-F:]++)\]|([\w.-]++)):[0-9]++[,\](]")


def recognises(head: str) -> bool:
    return _SIGNS.search(head) is not None


def read(source: Source, remarks: Remarks) -> Listing:
    listing = Listing()
    file, striped, seen_blocks = "", False, False
    for number, line in source.lines():
        if line[0] == "/" and (heading := _FILE.match(line)):
            file, striped = heading[1], bool(heading[2])
        elif block := _BLOCK.match(line):
            seen_blocks = True
            if "MISSING" in block[2]:
                remarks.skip("the block is missing, so no host holds it; restore the file", number)
            elif striped or block[3].startswith("[blk_"):
                remarks.skip(
                    "the block is erasure-coded, so each host holds a stripe and none the whole;"
                    " list a replicated folder, or copy the file into one",
                    number,
                )
            elif not block[3]:
                raise source.error(number, f"the block has no locations; list them with {_COMMAND}")
            elif hosts := _hosts(block[3], listing.racks):
                listing.blocks.append(Block(file, int(block[1]), hosts, number))
            else:
                remarks.skip("no replica's address can be read; expected host:port", number)
        elif line[0].isdigit() and "blk_" in line:
            remarks.skip("the block's line is cut short; expected len= and a list of hosts", number)
    if not seen_blocks:
        raise InputError(f"{source.path}: it lists no blocks; list them with {_COMMAND}")
    return listing


def _hosts(replicas: str, racks: dict[str, str]) -> tuple[str, ...]:
    hosts = []
    for rack, ipv6, host in _REPLICA.findall(replicas):
        hosts.append(host or ipv6)
        if rack:
            racks[host or ipv6] = rack
    return tuple(hosts)
