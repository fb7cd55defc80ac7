"""The names of the evaluation conditions. The CLI imports them at startup, so this module imports nothing."""

CHANNELS_BY_CONDITION = {  # (enrollment channel, probe channel)
    "clean": ("clean", "clean"),
    "phone": ("clean", "phone"),
    "noise": ("clean", "noise"),
    "room": ("clean", "room"),
    "both-phone": ("phone", "phone"),
    "both-office": ("office", "office"),
}
