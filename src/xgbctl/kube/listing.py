"""Paged lists."""

from collections.abc import AsyncIterator

import msgspec

from xgbctl.kube.client import Client
from xgbctl.kube.resources import Selection


class _ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    continue_: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    metadata: _ListMetadata
    items: list[msgspec.Raw]


_PAGE = msgspec.json.Decoder(Page)


async def pages(client: Client, selection: Selection) -> AsyncIterator[Page]:
    """Yields the pages of one consistent list. No resource version is sent, so it is current.

    Raises `ExpiredError` if etcd compacts that list's version away between two pages.
    """
    query = selection.query | {"limit": str(selection.page_size)}
    while True:
        page = _PAGE.decode(await client.get(selection.path, query))
        yield page
        if not page.metadata.continue_:
            return
        query["continue"] = page.metadata.continue_
