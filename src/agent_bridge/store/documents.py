"""Documents and snapshots, with every version of each."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from agent_bridge.model.text import FORGOTTEN, Kept
from agent_bridge.store import texts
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
    context: Kept
    body: Kept


SELECT = f"SELECT {columns(Document, 'documents')} FROM documents"
_KEPT = f"title != '{FORGOTTEN}'"
_VERSIONS = "SELECT id, document, number, author, at, context, context_rest, body, body_rest FROM versions"


def save(tx: Tx, document: Document, context: str, body: str) -> None:
    """Store the next version of its author's document with that title."""
    earlier = own(tx, document, [document.author])
    append(tx, earlier, document, context, body)


def own(tx: Tx, like: Document, authors: list[int]) -> Document | None:
    """Return the document with that title to which one of the authors has written, unless it is for another reader."""
    sql = f"""{SELECT} WHERE title = :title AND +kind = :kind AND project = :project
              AND (:address = '' OR address IN ('', :address))
              AND EXISTS (SELECT 1 FROM versions WHERE document = documents.id
                          AND versions.author IN (SELECT value FROM json_each(:authors)))
              ORDER BY at DESC LIMIT 1"""
    return tx.one(Document, sql, **asdict(like), authors=str(authors))


def append(tx: Tx, earlier: Document | None, document: Document, context: str, body: str) -> None:
    """Store it as the next version of `earlier`, or as a new document."""
    document.version = earlier.version + 1 if earlier else 1
    if earlier:
        document.address, document.topic = document.address or earlier.address, document.topic or earlier.topic
    sql = f"INSERT OR REPLACE INTO documents VALUES (:{', :'.join(Document.__struct_fields__)})"
    document.id = tx.insert(sql, **asdict(document) | {"id": earlier and earlier.id})
    kept = texts.keep(tx, context), texts.keep(tx, body)
    _add_version(tx, Version(0, document.id, document.version, document.author, document.at, *kept))


def insert(tx: Tx, missed: Version) -> None:
    """Put a version in its place before the latest. Those from there on move up by one."""
    place = {"id": missed.document, "number": missed.number}
    # By way of the negatives, as SQLite checks uniqueness row by row.
    tx.run("UPDATE versions SET number = -number WHERE document = :id AND number >= :number", **place)
    tx.run("UPDATE versions SET number = 1 - number WHERE document = :id AND number < 0", **place)
    tx.run("UPDATE acknowledgements SET version = version + 1 WHERE document = :id AND version >= :number", **place)
    tx.run("UPDATE documents SET version = version + 1 WHERE id = :id", **place)
    _add_version(tx, missed)


def _add_version(tx: Tx, version: Version) -> None:
    starts = {"context": version.context.start, "body": version.body.start}
    sql = "INSERT INTO versions VALUES (NULL, :document, :number, :author, :at, :context, :body, :more, :rest)"
    tx.run(sql, **asdict(version) | starts, more=version.context.rest, rest=version.body.rest)


def _versions(tx: Tx, condition: str, **values: int) -> list[Version]:
    rows = tx.rows(f"{_VERSIONS} WHERE {condition}", **values)
    return [
        Version(id, document, number, author, at, Kept(*text[:2]), Kept(*text[2:]))
        for id, document, number, author, at, *text in rows
    ]


def get(tx: Tx, id: int) -> Document | None:
    return tx.one(Document, f"{SELECT} WHERE id = :id", id=id)


def titled(tx: Tx, title: str) -> list[Document]:
    return tx.all(Document, f"{SELECT} WHERE title = :title ORDER BY at DESC LIMIT 20", title=title)


def sent_to(tx: Tx, session: int, ids: list[int]) -> list[int]:
    """Return those of the documents about which the session has been sent a notice."""
    sql = """SELECT document FROM deliveries JOIN messages ON id = message
             WHERE session = :session AND document IN (SELECT value FROM json_each(:ids))"""
    return tx.column(sql, session=session, ids=str(ids))


def version(tx: Tx, document: int, number: int) -> Version | None:
    return next(iter(_versions(tx, "document = :id AND number = :number", id=document, number=number)), None)


def versions_after(tx: Tx, id: int, most: int) -> list[Version]:
    return _versions(tx, "id > :id ORDER BY id LIMIT :most", id=id, most=most)


def listing(tx: Tx, most: int, kind: str | None = None, skip: int = 0) -> list[Document]:
    sql = f"{SELECT} WHERE kind = coalesce(:kind, kind) AND {_KEPT} ORDER BY at DESC LIMIT :most OFFSET :skip"
    return tx.all(Document, sql, kind=kind, most=most, skip=skip)


def latest_snapshot(tx: Tx, authors: list[int]) -> Document | None:
    sql = f"""{SELECT} INDEXED BY documents_author WHERE author IN (SELECT value FROM json_each(:authors))
              AND kind = 'snapshot' AND {_KEPT} ORDER BY at DESC LIMIT 1"""
    return tx.one(Document, sql, authors=str(authors))


def acknowledge(tx: Tx, document: int, version: int, session: int, at: float, note: str) -> None:
    """Keep the latest version that the session has acknowledged."""
    sql = """INSERT INTO acknowledgements VALUES (:id, :session, :version, :at, :note)
             ON CONFLICT DO UPDATE SET version = :version, at = :at, note = :note WHERE version <= :version"""
    tx.run(sql, id=document, session=session, version=version, at=at, note=note)


def acknowledgements(tx: Tx, document: Document) -> list[tuple[str, str]]:
    """Who has acknowledged the latest version, and with what note."""
    sql = """SELECT name, note FROM acknowledgements JOIN sessions ON id = session
             WHERE document = :id AND version = :version"""
    return tx.rows(sql, id=document.id, version=document.version)
