"""Actions that complete level 1-1 through its coin room, with a frame skip of 12."""

PIPE_ENTRY_ACTIONS, COIN_ROOM_ACTIONS, FLAGPOLE_ACTIONS = (
    [int(digit, 16) for digit in segment]
    for segment in (
        "99999999a9999a909a9999aa99999a920000000",
        "97a99990090000000000000000000009",
        "977a9999a99a99a99aa99999a",
    )
)
