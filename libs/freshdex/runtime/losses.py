"""Tells the registry that a collection may have lost rows."""

from freshdex.actors import Supervisor
from freshdex.domain import Generation
from freshdex.errors import TransientError
from freshdex.registry import audit
from freshdex.registry.database import Database


class Losses:
    """The full disk that costs Milvus Lite its rows may stop Postgres too, so a note that fails is made later."""

    def __init__(self, supervisor: Supervisor, db: Database, generation: Generation) -> None:
        self._supervisor = supervisor
        self._db = db
        self._generation = generation
        self._is_retrying = False

    async def note(self) -> None:
        try:
            await audit.note_missing(self._db, self._generation)
        except TransientError:
            if not self._is_retrying:
                self._is_retrying = True
                self._supervisor.spawn("loss-note", self._retry)
            raise

    async def _retry(self) -> None:
        await audit.note_missing(self._db, self._generation)
        self._is_retrying = False
