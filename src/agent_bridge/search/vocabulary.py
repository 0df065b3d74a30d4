"""Every distinct word in the word index. It is far smaller than the texts, so a query can look through all of it.

That is how a part of a word, or another form of a word, becomes a list of whole words to look up.
"""

from collections.abc import Iterable

import apsw

from agent_bridge.search.word_list import WordList
from agent_bridge.search.words import shared_start

MOST_REMEMBERED = 150_000
MOST_APPENDED = 200_000  # bytes
MOST_FORMS = 24
NEARBY = "SELECT group_concat(word, ' ') FROM (SELECT word FROM vocabulary WHERE word >= ? AND word < ? LIMIT 3000)"
UNUSED = (
    "DELETE FROM vocabulary WHERE word = ?1 AND NOT EXISTS (SELECT 1 FROM words WHERE words MATCH '\"' || ?1 || '\"')"
)
# No word is empty, so this row can say that the others are incomplete.
IS_BEHIND = "SELECT 1 FROM vocabulary WHERE word = ''"
CATCH_UP = "INSERT OR IGNORE INTO vocabulary SELECT term FROM indexed_words; DELETE FROM vocabulary WHERE word = ''"
# A stemmer works by endings, and so cannot know these.
IRREGULAR = """
become became,begin began begun,break broke broken,bring brought,build built,buy bought,catch caught,child children,
choose chose chosen,come came,draw drew drawn,drive drove driven,eat ate eaten,fall fell fallen,feel felt,find found,
fly flew flown,forget forgot forgotten,freeze froze frozen,get got gotten,give gave given,go goes went gone,
grow grew grown,hang hung,hear heard,hide hid hidden,hold held,index indices,keep kept,know knew known,lead led,
leave left,lose lost,make made,mean meant,meet met,pay paid,person people,ride rode ridden,run ran,say said,
see saw seen,sell sold,send sent,show shown,sing sang sung,sleep slept,speak spoke spoken,spend spent,stick stuck,
take took taken,teach taught,tell told,think thought,throw threw thrown,wake woke woken,win won,write wrote written"""
FAMILIES = {word: family.split() for family in IRREGULAR.split(",") for word in family.split()}


class Vocabulary:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._stemmer = db.fts5_tokenizer("porter", ["ascii"])
        self._new: set[bytes] = set()
        self._stored: set[bytes] = set()  # some of the words that the table has, which spares asking it
        self._list: WordList | None = None  # all of them, once a query has needed that
        self._is_behind = bool(db.execute(IS_BEHIND).fetchall())

    def note(self, indexed: bytes) -> None:
        if not self._is_behind:
            self._new.update(indexed.split())

    def fall_behind(self) -> None:
        """Stops taking notes. For a large amount of text, it is quicker to list the index's words afterwards."""
        if not self._is_behind:
            self._db.execute("INSERT OR IGNORE INTO vocabulary VALUES ('')")
            self._is_behind = True

    def catch_up(self) -> None:
        self.store()
        if self._is_behind:
            self._db.execute(CATCH_UP)
            self._is_behind, self._list = False, None

    def store(self) -> None:
        """Writes the words that have been noted. It has to run before the commit."""
        if not self._new:
            return
        new, self._new = self._new - self._stored, set()
        self._db.executemany("INSERT OR IGNORE INTO vocabulary VALUES (?)", [(word.decode(),) for word in sorted(new)])
        if len(self._stored) > MOST_REMEMBERED:
            self._stored.clear()
        self._stored |= new
        if self._list and new:
            # Some of these may be there already, so after a while the list is loaded afresh.
            self._list.extend(new)
            if self._list.appended > MOST_APPENDED:
                self._list = None

    def drop_unused(self, words: Iterable[bytes]) -> None:
        """Erases those of the words that no indexed text has any more."""
        self.store()
        distinct = set(words)
        self._db.executemany(UNUSED, [(word.decode(),) for word in sorted(distinct)])
        self._stored -= distinct

    def containing(self, piece: str, most: int) -> list[str] | None:
        """Gives the words that contain `piece`, or None if there are more than `most`."""
        self.catch_up()
        if not self._list:
            words = self._db.execute("SELECT CAST(group_concat(word, char(10)) AS BLOB) FROM vocabulary").get
            self._list = WordList(words or b"")
        found: set[str] = set()
        for word in self._list.containing(piece.encode()):
            found.add(word.decode())
            if len(found) > most:
                return None
        return sorted(found)

    def stem(self, word: str) -> str:
        return self.stems(word)[0]

    def forms(self, word: str, stem: str) -> tuple[list[str], list[str]]:
        """Gives the forms of a word that have its English stem, and other words that begin much like it.

        The second list is what serves other languages, and pairs such as `config` and `configuration`.
        """
        if not word.isalpha() and word.isascii():
            return [word], []
        self.catch_up()
        family = FAMILIES.get(word) or FAMILIES.get(stem) or [word]
        if family[0] != word:
            stem = self.stem(family[0])
        shared = 5 if word.isascii() else 3
        # The stem of `retries` is `retri`, and `retry` has it too.
        base = shared_start(family[0], stem.removesuffix("i"))
        start = base[:shared]
        if len(start) < 2:
            return [word], []
        listed = self._db.execute(NEARBY, (start, start + "\U0010ffff")).get or ""
        others = sorted([other for other in listed.split(" ") if other and other not in family], key=len)
        same, alike = [], []
        for other, its_stem in zip(others, self.stems(" ".join(others)) if others else (), strict=False):
            if its_stem == stem:
                same.append(other)
            elif _begin_alike(word, other, shared) or _begin_alike(base, other, shared):
                alike.append(other)
        return family + same[:MOST_FORMS], alike[:MOST_FORMS]

    def stems(self, words: str) -> list[str]:
        """Gives the stem of each of some words, which are in indexed form."""
        found = self._stemmer(
            words.encode(), apsw.FTS5_TOKENIZE_AUX, None, include_offsets=False, include_colocated=False
        )
        return [str(stem) for stem in found]


def _begin_alike(word: str, other: str, least: int) -> bool:
    if len(word) < least or word[:least] != other[:least]:
        return False
    shared = len(shared_start(word, other))
    if other.isascii() and not other.isalpha():
        return False
    shorter, longer = sorted([len(word), len(other)])
    if shared == shorter:
        return longer <= 2.5 * shorter
    return longer - shared <= (3 if shared >= 5 else 2)
