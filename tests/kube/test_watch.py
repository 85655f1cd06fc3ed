import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xgbctl.kube import listing, watch
from xgbctl.kube.errors import ExpiredError, UnreachableError, api_error
from xgbctl.kube.resources import Resource, Selection

MAPS = Resource("v1", "configmaps")
LINES = st.binary(min_size=1).filter(lambda line: b"\n" not in line)


@given(st.lists(LINES), LINES, st.lists(st.integers(0, 200)))
def test_lines_come_out_whole_wherever_the_stream_is_cut(lines, unfinished, cuts):
    stream = b"".join(line + b"\n" for line in lines) + unfinished
    splitter = watch.LineSplitter()
    chunks = [stream[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), None])]
    assert [line for chunk in chunks for line in splitter.feed(chunk)] == lines


def test_an_endless_line_is_refused():
    with pytest.raises(UnreachableError, match="32 MiB"):
        watch.LineSplitter().feed(bytes(watch.MAX_LINE_BYTES + 1))


async def test_an_event_of_a_megabyte_arrives(client, api):
    version = api.call("GET", api.path("configmaps"))["metadata"]["resourceVersion"]
    api.create("configmaps", {"metadata": {"name": "big"}, "data": {"x": "x" * 1_000_000}})
    event = await anext(watch.watch(client, Selection(MAPS, api.namespace), version))
    assert (event.type, len(json.loads(bytes(event.object))["data"]["x"])) == ("ADDED", 1_000_000)


async def test_pages_share_one_snapshot(client, api):
    for name in "abcde":
        api.create("configmaps", {"metadata": {"name": name}})
    seen = []
    async for page in listing.pages(client, Selection(MAPS, api.namespace, page_size=2)):
        seen.append("".join(json.loads(bytes(item))["metadata"]["name"] for item in page.items))
        api.delete("configmaps", "e")
    assert seen == ["ab", "cd", "e"]


@pytest.mark.parametrize(
    "status",
    [
        {"code": 410, "reason": "Expired", "message": "too old resource version"},
        {"code": 504, "reason": "Timeout", "message": "Timeout: Too large resource version: 9"},
    ],
)
def test_both_ways_to_lose_ones_place_call_for_a_new_list(status):
    assert isinstance(api_error(200, json.dumps(status).encode()), ExpiredError)
