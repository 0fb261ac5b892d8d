from pylabrobot.resources import (
    PLT_CAR_L5AC_A00,
    TIP_CAR_480_A00,
    STARLetDeck,
    Trough_CAR_5R60_A00,
    cor_96_wellplate_360uL_Fb,
    hamilton_1_trough_60mL_Vb,
    hamilton_96_tiprack_300uL_filter,
)


def build_deck():
    tips = TIP_CAR_480_A00("tip_carrier")
    tips[0] = hamilton_96_tiprack_300uL_filter("tip_rack")
    plates = PLT_CAR_L5AC_A00("plate_carrier")
    plates[0] = samples = cor_96_wellplate_360uL_Fb("source_plate")
    plates[1] = cor_96_wellplate_360uL_Fb("dest_plate")
    plates[2] = cor_96_wellplate_360uL_Fb("archive_plate")
    troughs = Trough_CAR_5R60_A00("trough_carrier")
    troughs[0] = buffer = hamilton_1_trough_60mL_Vb("buffer")

    samples.set_well_volumes([200] * samples.num_items)
    buffer.tracker.set_volume(40_000)
    deck = STARLetDeck()
    for rails, carrier in ((1, tips), (7, plates), (13, troughs)):
        deck.assign_child_resource(carrier, rails=rails)
    return deck
