"""The stage on labmcp. Its tool is async, which spares each call a thread."""

from labmcp import HAZARD, InstrumentServer, Limit

server = InstrumentServer(
    "stage",
    connect=lambda context: object(),
    limits=[Limit("min_position", 0, "mm", kind="min"), Limit("max_position", 100, "mm")],
)


@server.mcp.tool(**HAZARD)
async def move(position: float) -> dict[str, float]:
    """Go to a position."""
    server.check("min_position", position)
    server.check("max_position", position)
    return {"position": position}


server.run()
