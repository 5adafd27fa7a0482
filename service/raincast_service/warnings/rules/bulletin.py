"""What one change to a region has for people to hear. Its JSON is part of the stored format."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from raincast_service.warnings.rules.places import Place
from raincast_service.warnings.rules.warning import NEWS, RainWarning
from raincast_service.warnings.rules.watch import Notice, WarningChange, Watch


class Bulletin(BaseModel):
    at: datetime
    exercise: bool
    warnings: list[RainWarning]  # as each stood after its last change
    notices: list[Notice]
    # Those of the places that were edited, which may be gone by the time that this is sent.
    properties: dict[str, dict[str, Any]]

    @classmethod
    def of(
        cls, watch: Watch, changes: Sequence[WarningChange], edited: Mapping[str, Place]
    ) -> Bulletin | None:
        news = {warning.id: warning for kind, warning in changes if kind in NEWS}.values()
        if not (news or watch.notices):
            return None
        return cls(
            at=datetime.now(UTC),
            exercise=watch.exercise,
            warnings=list(news),
            notices=watch.notices,
            properties={one.place: edited[one.place].properties for one in news if one.place in edited},
        )
