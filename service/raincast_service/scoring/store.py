"""A region's scorecards in Redis: one hash, with a field for each card."""

import asyncio
from collections.abc import Iterable

from raincast_service.scoring.rules import Scorecard
from raincast_service.store.regions import Store, key


async def read_cards(store: Store, region: str, names: Iterable[str] | None = None) -> dict[str, Scorecard]:
    """The named cards that exist, or all of them."""
    scores = key(region, "scores")
    if names is None:
        found = {name.decode(): data for name, data in (await store.redis.hgetall(scores)).items()}
    else:
        names = list(names)
        found = dict(zip(names, await store.redis.hmget(scores, names) if names else [], strict=True))
    return await asyncio.to_thread(
        lambda: {name: Scorecard.model_validate_json(data) for name, data in found.items() if data}
    )
