"""A check that Redis holds the tiles that the region named r lists, for good, and no others."""


async def assert_no_stray_keys(store):
    owned = {f"raincast:region:r:{part}".encode() for part in (await store.region("r")).stacks}
    kinds = "scan", "forecast", "past", "memory", "clutter"
    keys = {key for kind in kinds for key in await store.redis.keys(f"raincast:region:r:{kind}:*")}
    assert keys == owned
    assert {await store.redis.ttl(key) for key in keys} <= {-1}
