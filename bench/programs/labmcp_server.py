"""The stage on labmcp, as a blocking tool and as an async one, which spares each call a thread."""

from labmcp import HAZARD, InstrumentServer, Limit

server = InstrumentServer(
    "stage",
    connect=lambda context: object(),
    limits=[Limit("min_position", 0, "mm", kind="min"), Limit("max_position", 100, "mm")],
)


@server.mcp.tool(**HAZARD)
def move(position: float) -> dict[str, float]:
    """Go to a position."""
    server.check("min_position", position)
    server.check("max_position", position)
    return {"position": position}


@server.mcp.tool(**HAZARD)
async def move_async(position: float) -> dict[str, float]:
    """Go to a position."""
    return move(position)


server.run()
