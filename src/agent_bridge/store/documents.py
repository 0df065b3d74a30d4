"""Documents and snapshots, with every version of each."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from agent_bridge.store.database import Tx, columns

DocumentKind = Literal["doc", "snapshot"]


class Document(Struct):
    id: int
    kind: DocumentKind
    title: str
    project: str
    author: int  # of the latest version
    address: str
    topic: str
    version: int
    at: float


class Version(Struct):
    id: int
    document: int
    number: int
    author: int
    at: float
    context: str
    body: str


SELECT = f"SELECT {columns(Document, 'documents')} FROM documents"
_VERSIONS = f"SELECT {columns(Version, 'versions')} FROM versions"


def save(tx: Tx, document: Document, context: str, body: str) -> None:
    """Store the next version. A doc is known by its project and title, a snapshot by its author too."""
    values = asdict(document)
    sql = f"""{SELECT} WHERE title = :title AND +kind = :kind AND project = :project
              AND (kind = 'doc' OR author = :author)"""
    earlier = tx.one(Document, sql, **values)
    document.version = earlier.version + 1 if earlier else 1
    if earlier:
        document.address, document.topic = document.address or earlier.address, document.topic or earlier.topic
    sql = f"INSERT OR REPLACE INTO documents VALUES (:{', :'.join(values)})"
    document.id = tx.insert(sql, **asdict(document) | {"id": earlier and earlier.id})
    sql = "INSERT INTO versions VALUES (NULL, :id, :version, :author, :at, :context, :body)"
    tx.run(sql, **asdict(document), context=context, body=body)


def get(tx: Tx, id: int) -> Document | None:
    return tx.one(Document, f"{SELECT} WHERE id = :id", id=id)


def titled(tx: Tx, title: str) -> list[Document]:
    return tx.all(Document, f"{SELECT} WHERE title = :title ORDER BY at DESC LIMIT 20", title=title)


def version(tx: Tx, document: int, number: int) -> Version | None:
    return tx.one(Version, f"{_VERSIONS} WHERE document = :id AND number = :number", id=document, number=number)


def versions_after(tx: Tx, id: int, most: int) -> list[Version]:
    return tx.all(Version, f"{_VERSIONS} WHERE id > :id ORDER BY id LIMIT :most", id=id, most=most)


def listing(tx: Tx, most: int, kind: str | None = None, skip: int = 0) -> list[Document]:
    sql = f"{SELECT} WHERE kind = coalesce(:kind, kind) ORDER BY at DESC LIMIT :most OFFSET :skip"
    return tx.all(Document, sql, kind=kind, most=most, skip=skip)


def latest_snapshot(tx: Tx, authors: list[int]) -> Document | None:
    sql = f"""{SELECT} INDEXED BY documents_author WHERE author IN (SELECT value FROM json_each(:authors))
              AND kind = 'snapshot' ORDER BY at DESC LIMIT 1"""
    return tx.one(Document, sql, authors=str(authors))


def acknowledge(tx: Tx, document: Document, session: int, at: float, note: str) -> None:
    sql = "INSERT OR REPLACE INTO acknowledgements VALUES (:id, :session, :version, :at, :note)"
    tx.run(sql, id=document.id, session=session, version=document.version, at=at, note=note)


def acknowledgements(tx: Tx, document: Document) -> list[tuple[str, str]]:
    """Who has acknowledged the latest version, and with what note."""
    sql = """SELECT name, note FROM acknowledgements JOIN sessions ON id = session
             WHERE document = :id AND version = :version"""
    return tx.rows(sql, id=document.id, version=document.version)
