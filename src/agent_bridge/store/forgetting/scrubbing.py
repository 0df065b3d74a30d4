"""Clears the store's file of copies that no statement can reach.

`secure_delete` overwrites a row that is erased and a page that is freed. But when SQLite moves rows between pages, it
leaves their old bytes in the gap between a page's list of cells and the cells themselves. Only VACUUM would remove
those, and it holds up every other call. So we write zeros into the gaps, which SQLite never reads.
The layout is that of https://sqlite.org/fileformat2.html#b_tree_pages.
"""

import struct

import apsw

from agent_bridge.store.database import TROUBLE, Store

PAGES_AT_ONCE = 500
# A page of a tree starts with its kind, which gives the size of its header.
HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}
# Any other page starts with a page's number, or is all zeros. In a file of fewer pages, that cannot pass for a kind.
MOST_PAGES = min(HEADER_SIZES) << 24
LOCKED_AT = 1 << 30  # SQLite leaves this page unused, and Windows lets nobody read it


def page_count(store: Store) -> int:
    return int(store.tx.value("PRAGMA page_count"))


def scrub(store: Store, pages: range) -> None:
    """Zero the gaps of these pages, counted from 0. The log must have been emptied in this turn of the event loop."""
    size = store.tx.value("PRAGMA page_size")
    flags = [apsw.SQLITE_OPEN_MAIN_DB | apsw.SQLITE_OPEN_READWRITE, 0]
    try:
        # Through SQLite's own layer for files, because closing a plain one would drop the store's locks.
        file = apsw.VFSFile("", str(store.path), flags)
        try:
            for offset in (page * size for page in pages if page * size != LOCKED_AT):
                start, gap = _gap(file.xRead(size, offset))
                if gap != (zeros := bytes(len(gap))):
                    file.xWrite(zeros, offset + start)
            file.xSync(apsw.SQLITE_SYNC_FULL)
        finally:
            file.xClose()
            store.forget_cached_pages()  # or the next change to one would write its gap back
    except TROUBLE as error:
        raise store.explain(error) from error


def _gap(page: bytes) -> tuple[int, bytes]:
    """Return where the page's gap starts, and what is in it."""
    if not page or page[0] not in HEADER_SIZES:  # the first page too, which holds only the schema
        return 0, b""
    cells, content = struct.unpack_from(">HH", page, 3)
    start = HEADER_SIZES[page[0]] + 2 * cells
    return start, page[start:content]
