"""The webhook: telling a person that the lab needs them. It follows the journal at its own pace."""

import asyncio
import html
import logging
import math

import httpx2
from msgspec import convert

from benchgate.api.needs import Kind, Need
from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.reader import Reader
from benchgate.lab.needs import LabNeeds
from benchgate.model.audit import Event
from benchgate.model.blockers import Remedy
from benchgate.model.data import brief
from benchgate.model.roles import SERVER
from benchgate.platform import seconds_since
from benchgate.present.remedies import advice, command

log = logging.getLogger(__name__)

CURSOR = "webhook/last_event"
BATCH = 200
CURSOR_EVERY = 10_000
"""Between alerts the cursor is stored once in so many events, so a restart rereads little."""
POLL_S = 0.25
MAX_RETRY_S = 60
STALE_S = 86_400
MAX_CHARACTERS = 2000
"""There is room for a manual step's changes, however long its name and its text are."""
ANNOUNCE_AFTER_S: dict[Kind, float] = {
    "unconfirmed_stop": 3,
    "left_on": 3,
    "not_loaded": 3,
    "closed": 3,
    "tips": 30,
    "unused_approval": 60,
}
"""The needs that begin with no event of their own, and for how long each may pass by itself."""


async def announce_needs(needs: LabNeeds, journal: Journal) -> None:
    """Put each of those needs in the journal once, to be posted like any event. For ever."""
    due_s: dict[str, float] = {}
    while True:
        at_s = asyncio.get_running_loop().time()
        found = {need.need_id: need for need in needs.current() if need.kind in ANNOUNCE_AFTER_S}
        due_s = {n: due_s.get(n, at_s + ANNOUNCE_AFTER_S[need.kind]) for n, need in found.items()}
        for need in (need for name, need in found.items() if due_s[name] <= at_s):
            due_s[need.need_id] = math.inf
            told = {"need": need, "plan_id": need.plan_id}
            journal.write_soon(changes.event(f"need.{need.kind}", SERVER, need.device_id, **told))
        await asyncio.sleep(1)


def alert_for(event: Event) -> str | None:
    """What to tell a person of an event, if it is one that they must act on."""
    data = event.data
    caveat = f" ({data['caveat']})" if data.get("caveat") else ""
    match event.kind:
        case "approval.requested":
            asked = data["approval"]
            return (
                f"{event.actor} asks for approval of {asked['capability_id']} on "
                f"{asked['device_id']}: {command(Remedy('approve', asked['approval_id']))}"
            )
        case "plan.manual_step":
            asked = f"The plan {data['name']!r} waits for you: {brief(data['manual'], 700)}"
            return " ".join(filter(None, (asked, data.get("changes"))))
        case "run.manual_step":
            return (
                f"{event.device_id} waits for you: {brief(data['message'], 700)} Then: "
                f"{command(Remedy('confirm_run', event.run_id))}"
            )
        case "plan.window_missed":
            return (
                f"The plan {data['name']!r} has missed a window: step {data['step_id']} "
                f"({data['summary']}) was to start within {data['within_s']:g} s."
            )
        case "plan.paused":
            return f"The plan {data['name']!r} is paused{caveat}. {data['pause']['message']}"
        case "plan.succeeded" | "plan.cancelled" if caveat:
            return f"The plan {data['name']!r} ended {event.kind.removeprefix('plan.')}{caveat}."
        case "estop.engaged" | "estop.restored":
            return f"{event.actor} engaged the e-stop of {event.device_id}."
        case "estop.unanswered":
            return f"Bench {data['bench']} did not answer the e-stop. Use its physical stop."
        case "device.failed" | "device.lost":
            return f"{event.device_id} has a fault: {data['cause']}."
        case kind if kind.startswith("need."):
            need = convert(data["need"], Need)
            return advice(f"{need.summary}. {need.detail}", need.remedy)
        case kind if kind.startswith("run.") and data.get("released") is False:
            return (
                f"Run {event.run_id} ended {kind.removeprefix('run.')}, and holds "
                f"{event.device_id}."
            )
    return None


async def send_alerts(journal: Journal, url: str, lab_name: str, after: int) -> None:
    """Post each alert, in order and at least once. The very first time, start from `after`."""
    if (known := (await journal.read(Reader.facts, CURSOR)).get("")) is None:
        journal.write_soon(changes.fact_changed(CURSOR, after))
    else:
        after = int(known)
    async with httpx2.AsyncClient(timeout=10) as http:
        while True:
            events = await journal.read(Reader.events_after, after, BATCH)
            for event in events:
                if (text := alert_for(event)) and seconds_since(event.at) < STALE_S:
                    await _deliver(http, url, event, f"{lab_name}: {brief(text, MAX_CHARACTERS)}")
                    journal.write_if_room(changes.fact_changed(CURSOR, event.id))
            if events:
                if events[-1].id // CURSOR_EVERY > after // CURSOR_EVERY:
                    journal.write_if_room(changes.fact_changed(CURSOR, events[-1].id))
                after = events[-1].id
            await asyncio.sleep(0 if len(events) == BATCH else POLL_S)


def _body(event: Event, message: str) -> dict[str, object]:
    return {
        # Chat services read `text` as markup, in which an agent's <!channel> would ring everyone.
        "text": html.escape(message, quote=False),
        "message": message,
        "event_id": event.id,
        "kind": event.kind,
        "at": event.at,
        "device_id": event.device_id,
        "run_id": event.run_id,
        "plan_id": event.data.get("plan_id"),
    }


async def _deliver(http: httpx2.AsyncClient, url: str, event: Event, message: str) -> None:
    """Post an alert until it is taken, refused or stale."""
    body, delay_s = _body(event, message), POLL_S
    while seconds_since(event.at) < STALE_S:
        try:
            async with http.stream("POST", url, json=body) as response:
                status = response.status_code
            if status < 500 and status not in (408, 429):
                if status >= 300:
                    log.error("The webhook refused event %d with HTTP %d", event.id, status)
                return
            fault = f"HTTP {status}"
        except httpx2.HTTPError as error:
            fault = type(error).__name__  # Its text would have the URL, which is often a secret.
        log.warning("The webhook failed (%s), and will be tried again in %g s", fault, delay_s)
        await asyncio.sleep(delay_s)
        delay_s = min(2 * delay_s, MAX_RETRY_S)
