VOLUME_RANGE_UL = (1, 300)
MAX_MIX_CYCLES = 20


async def transfer(robot, tips, sources, targets, volume_ul):
    volumes = [volume_ul] * len(sources)
    await robot.lh.pick_up_tips(tips)
    await robot.lh.aspirate(sources, volumes)
    await robot.lh.dispense(targets, volumes)
    await robot.lh.discard_tips()


async def mix(robot, tips, wells, volume_ul, cycles):
    volumes = [volume_ul] * len(wells)
    await robot.lh.pick_up_tips(tips)
    for _ in range(cycles):
        await robot.lh.aspirate(wells, volumes)
        await robot.lh.dispense(wells, volumes)
    await robot.lh.discard_tips()


def volumes(plate, wells):
    return [plate.get_item(well).tracker.get_used_volume() for well in wells]
