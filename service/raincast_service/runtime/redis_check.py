"""What a process asks of Redis before it starts work."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from redis.asyncio import Redis
from redis.exceptions import AuthenticationError, NoPermissionError, RedisError

from raincast_service.errors import RaincastError

log = logging.getLogger(__name__)

MIN_REDIS_MAJOR = 7  # every Valkey gives its `redis_version` as 7.2


async def wait_for_redis(redis: Redis, stopping: Callable[[], bool]) -> None:
    """Return once Redis answers or `stopping()` is true. Raise on a fault that waiting cannot mend."""
    tries = 0
    while not stopping():
        try:
            await redis.ping()
            return await _check_version(redis)
        except AuthenticationError:
            raise RaincastError("Redis refused the user name or password in RAINCAST_REDIS_URL") from None
        except RedisError as error:
            if (tries := tries + 1) % 100 == 20:  # after 2 s, and then every 10
                log.warning("Waiting for Redis: %s", error)
            await asyncio.sleep(0.1)
    return None


async def _check_version(redis: Redis) -> None:
    """An old Redis would take scans, and fail only when a worker asks it for a job."""
    with suppress(NoPermissionError):  # an ACL may withhold INFO, which forecasting does not need
        version = str((await redis.info("server"))["redis_version"])
        if int(version.partition(".")[0]) < MIN_REDIS_MAJOR:
            raise RaincastError(
                f"Redis {version} is too old: raincast needs Redis {MIN_REDIS_MAJOR}.0 or later, or Valkey. "
                "Install one, or name one in RAINCAST_REDIS_URL"
            )
