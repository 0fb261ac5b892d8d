"""A small MCP host that tunes the demo lab's assay in five rounds, each on a fresh plate.

python examples/mcp_host.py my-lab

`best_near` stands where a model would: it picks the next conditions from the last readings.
"""

import asyncio
import sys
from itertools import product
from typing import Any

from mcp import Client, StdioServerParameters

ROUNDS, WELL_UL, ENZYME_UL = 5, 200, 20
SUBSTRATE_UM, MAGNESIUM_MM = 1000, 40
REAGENTS = ("diluent", "substrate", "magnesium", "enzyme")
"""In the order in which they are added to the plate."""
WELLS = [f"{row}{column}" for column in "123" for row in "ABC"]

Json = dict[str, Any]
Condition = tuple[float, float]
"""The final concentrations of substrate, in uM, and of magnesium, in mM."""


async def call(lab: Client, tool: str, **arguments: Any) -> Any:
    reply: Any = (await lab.call_tool(tool, arguments)).structured_content
    if not reply["ok"]:
        raise RuntimeError(reply["error"]["message"])
    return reply["data"]


def on(device_id: str, capability_id: str, **arguments: Any) -> Json:
    return {"device_id": device_id, "capability_id": capability_id, "arguments": arguments}


def steps_for(conditions: list[Condition]) -> list[Json]:
    moves = []
    for well, (um, mm) in zip(WELLS, conditions, strict=True):
        substrate = round(WELL_UL * um / SUBSTRATE_UM, 1)
        magnesium = round(WELL_UL * mm / MAGNESIUM_MM, 1)
        diluent = round(WELL_UL - ENZYME_UL - substrate - magnesium, 1)
        for source, ul in zip(REAGENTS, (diluent, substrate, magnesium, ENZYME_UL), strict=True):
            target = {"target": "round", "target_well": well, "volume": ul}
            moves.append({"source": source, "source_well": "A1"} | target)
    moves.sort(key=lambda move: REAGENTS.index(move["source"]))
    fresh = {"device_id": "star-sim", "name": "round", "type": "cor_96_wellplate_360uL_Fb"}
    return [
        {"manual": "Put a fresh plate on the deck.", "load": fresh | {"site": "work-4"}},
        on("star-sim", "liquid_handler.transfer_many", moves=moves),
        on("star-sim", "liquid_handler.move_plate", labware="round", to_device="plate-reader"),
        on("plate-reader", "plate_reader.read_luminescence", focal_height_mm=7),
        {"manual": "Throw the plate away.", "unload": {"container_id": "plate-reader/round"}},
    ]


async def read(lab: Client, name: str, conditions: list[Condition]) -> list[float]:
    plan = {"name": name, "steps": steps_for(conditions)}
    account = await call(lab, "submit_plan", plan=plan, wait_s=25)
    this = {"plan_id": account["plan_id"]}
    while account["status"] in ("running", "waiting"):
        if account["status"] == "waiting":  # With hardware, tell the user what operator_must says.
            await call(lab, "simulate_operator", action="confirm_step", arguments=this)
        account = await call(lab, "get_plan", **this, wait_s=25)
    if account["status"] != "succeeded":
        raise RuntimeError(f"The plan is {account['status']}: {account['operator_must']}")
    run = await call(lab, "get_execution", run_id=account["steps"][3]["run_id"])
    return [run["result"]["values"][well] for well in WELLS]


async def best_near(lab: Client, name: str, centre: Condition, fold: float) -> Condition:
    factors = product((1 / fold, 1, fold), repeat=2)
    conditions = [(centre[0] * a, centre[1] * b) for a, b in factors]
    light, best = max(zip(await read(lab, name, conditions), conditions, strict=True))
    print(f"{name}: {best[0]:.0f} uM substrate, {best[1]:.1f} mM magnesium, {light:.0f} RLU")
    return best


async def main(folder: str) -> None:
    relay = ["-m", "benchgate", "mcp", "--lab", folder]
    async with Client(StdioServerParameters(command=sys.executable, args=relay)) as lab:
        best, fold = (80.0, 3.0), 3.0
        for number in range(1, ROUNDS + 1):
            best, fold = await best_near(lab, f"Round {number}", best, fold), fold**0.55
    print("All of this was simulated.")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
