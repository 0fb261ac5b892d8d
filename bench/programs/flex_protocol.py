"""A Flex protocol as a lab would write it: buffer by columns, then each sample with its own tip."""

metadata = {"protocolName": "Dilute a plate"}
requirements = {"robotType": "Flex", "apiLevel": "2.20"}

SAMPLE_UL = 20


def run(protocol):
    protocol.load_trash_bin("A3")
    racks = [protocol.load_labware("opentrons_flex_96_tiprack_200ul", s) for s in ("C1", "C2")]
    samples = protocol.load_labware("nest_96_wellplate_200ul_flat", "D1")
    diluted = protocol.load_labware("nest_96_wellplate_200ul_flat", "D2")
    buffer = protocol.load_labware("nest_12_reservoir_15ml", "D3")["A1"]
    one = protocol.load_instrument("flex_1channel_1000", "left", racks[:1])
    eight = protocol.load_instrument("flex_8channel_1000", "right", racks[1:])
    eight.transfer(100, buffer, diluted.rows()[0], air_gap=10)
    one.transfer(SAMPLE_UL, samples.wells(), diluted.wells(), new_tip="always")
