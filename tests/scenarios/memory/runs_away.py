from props import block, grow

KEPT = []


def test_leaker():
    KEPT.append(block(0.6))


def test_victim():
    pieces = grow(0.6, pause=0.005)
    assert pieces


def test_needs_the_room_again():
    assert block(0.2)
