"""What a listing of blocks says, before its hosts are matched to the cluster's nodes."""

from msgspec import Struct


class Block(Struct, frozen=True, gc=False):
    file: str
    size: int
    hosts: tuple[str, ...]
    line: int


class Listing(Struct):
    blocks: list[Block] = []
    racks: dict[str, str] = {}  # host -> rack, where the listing gives it
