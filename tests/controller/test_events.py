from tests.support.waiting import eventually
from xgbctl.controller.events import BURST, Recorder, Subject


async def record(client, api, events):
    recorder = Recorder(client, "tester")
    subject = Subject("v1", "ConfigMap", api.namespace, "subject", "uid")
    async with recorder.running():
        for reason, message in [*events, ("Last", "last")]:
            recorder.record(subject, "Warning", reason, message)
        await eventually(lambda: any(e["reason"] == "Last" for e in api.all("events").values()))
    return [event for event in api.all("events").values() if event["reason"] != "Last"]


async def test_a_repeat_raises_the_count(client, api):
    [event] = await record(client, api, [("Stuck", "again")] * 3)
    assert (event["count"], event["message"]) == (3, "again")
    assert (event["source"]["component"], event["involvedObject"]["name"]) == ("tester", "subject")


async def test_a_flood_is_cut_off_and_does_not_crowd_out_another_reason(client, api):
    flood = [("Stuck", f"try {number}") for number in range(100)]
    reasons = [event["reason"] for event in await record(client, api, [*flood, ("Failed", "end")])]
    assert (reasons.count("Stuck"), reasons.count("Failed")) == (BURST, 1)


async def test_an_event_that_is_refused_stops_no_later_one(client, api):
    recorder = Recorder(client, "tester")
    async with recorder.running():
        for namespace in ("missing", api.namespace):
            recorder.record(
                Subject("v1", "Pod", namespace, "x", "uid"), "Normal", "Seen", namespace
            )
        assert len(await eventually(lambda: api.all("events"))) == 1
