"""Carpool's pipelines. Whatever is not named here has its default."""

from collections.abc import Mapping

Pipeline = Mapping[str, object]

_UNVERSIONED: Pipeline = {"table": "product_prices", "touch": "updated_at", "returns": "price"}
_VERSIONED: Pipeline = {**_UNVERSIONED, "version": "version"}

PRICES: Pipeline = {
    **_VERSIONED,
    "fields": {
        "productId": {"column": "product_id", "min": 1},
        "version": {"min": 1},
        "price": {"min": 0},
    },
}
PRICES_UNVERSIONED = _UNVERSIONED
PRICES_NOT_DEDUPLICATED: Pipeline = {**PRICES, "deduplicate": False}
SCRATCH: Pipeline = {**PRICES, "table": "scratch_prices"}
CHECKED: Pipeline = {**_VERSIONED, "table": "checked_prices"}

TENANTS: Pipeline = {**_VERSIONED, "table": "tenant_prices"}
TENANTS_PARTITIONED: Pipeline = {**TENANTS, "partition_by": ["tenant"]}
TENANTS_HASHED: Pipeline = {**TENANTS_PARTITIONED, "partitions": 8}

OWN_QUERY: Pipeline = {
    "params": {"id": "bigint"},
    "query": "SELECT b.n, p.price FROM batch b JOIN product_prices p ON p.product_id = b.id",
}
OWN_COMMAND: Pipeline = {
    "params": {"id": "bigint", "version": "bigint", "price": "numeric"},
    "key": ["id"],
    "command": "UPDATE product_prices p"
    " SET version = b.version, price = b.price, updated_at = now()"
    " FROM batch b WHERE p.product_id = b.id RETURNING b.n",
}


def wide(table: str) -> Pipeline:
    return {"table": table, "version": "version"}
