"""Sparing PyLabRobot from working out the same rotation matrix some 1,700 times in a transfer."""

from functools import cache, lru_cache

from benchgate.drivers.pylabrobot.library import plr


@cache
def remember_rotations() -> None:
    """For the whole process, keep each matrix that PyLabRobot computes. No result changes."""
    rotation = plr("resources").Rotation
    compute = rotation.get_rotation_matrix

    @lru_cache(maxsize=64)
    def matrix(x: float, y: float, z: float) -> list[list[float]]:
        return list(compute(rotation(x, y, z)))

    # Each caller gets rows of its own, as before.
    rotation.get_rotation_matrix = lambda r: [row[:] for row in matrix(r.x, r.y, r.z)]
