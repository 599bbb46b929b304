"""The sizes that follow from given measurements, on machines of 2 to 64 cores."""

from itertools import product

import pytest

from tiltyard.envs.sizing.rules import (
    Machine,
    Player,
    PythonGame,
    Size,
    collectors_for,
    collectors_for_players,
    copies_for,
    players_to_keep,
    players_to_try,
    workers_for,
)

MB, GB, HOUR = 10**6, 10**9, 3600
CORES = 2, 4, 8, 16, 64
BUSY = Player(steps_per_second=2_500, agents=10, busy_cores=1, bytes=300 * MB, launch_seconds=5)


def sized(game, machine):
    copies = copies_for(game, machine, 16, machine.spare_cores).number
    return copies, workers_for(game, machine, copies)


@pytest.mark.parametrize(
    ("game", "sizes"),
    [
        (PythonGame(7e-6), [(16, 0)] * 5),  # CartPole
        (PythonGame(70e-6), [(16, 0)] * 5),  # Hopper
        (PythonGame(0.1e-3, agents=32), [(4, 0)] * 5),
        (PythonGame(0.7e-3, has_images=True), [(16, 2), (15, 3), (49, 7), (112, 13), (128, 22)]),
        (PythonGame(20e-3), [(16, 2), (15, 3), (14, 7), (14, 14), (56, 56)]),
    ],
)
def test_copies_and_workers(game, sizes):
    assert [sized(game, Machine(cores, 64 * GB)) for cores in CORES] == sizes


@pytest.mark.parametrize(
    ("player", "counts"),
    [
        (BUSY, [1, 2, 6, 13, 55]),
        (BUSY._replace(busy_cores=2.5), [1, 1, 2, 5, 22]),
        (BUSY._replace(busy_cores=0.05), [4, 8, 24, 52, 64]),  # it waits, as for a GPU
        (BUSY._replace(bytes=10 * GB), [1, 2, 4, 4, 4]),
        (BUSY._replace(agents=300), [1, 2, 3, 3, 3]),
        (BUSY._replace(launch_seconds=HOUR / 4), [1] * 5),
    ],
)
def test_players(player, counts):
    assert [players_to_try(player, Machine(x, 64 * GB), HOUR).number for x in CORES] == counts


def test_collectors():
    machines, camera = [Machine(x, 64 * GB) for x in (1, *CORES)], PythonGame(1e-5, has_images=True)
    assert [collectors_for_players(14, each) for each in machines] == [0, 1, 1, 2, 4, 5]
    assert [collectors_for(camera, each, 32, 0) for each in machines] == [0, 0, 2, 6, 13, 32]
    assert collectors_for(camera, Machine(64, 2 * GB), 32, 0) == 4


def test_every_size_fits_its_machine_and_leaves_room():
    for cores, free, seconds, size in product(
        range(2, 65), (GB, 16 * GB, 512 * GB), (1e-5, 1e-3, 0.1), (MB, 400 * MB)
    ):
        machine = Machine(cores, free)
        copies, workers = sized(PythonGame(seconds, 1, True, size, 100 * MB), machine)
        assert 0 <= workers <= min(copies, max(cores * 7 / 8, 2))
        assert 0 < copies * size + workers * 100 * MB <= free / 2
        players = players_to_try(BUSY._replace(bytes=size), machine, HOUR).number
        assert 1 <= players <= max(cores * 7 / 8 - 1, 1)
        assert (players - 1) * size <= free / 2


@pytest.mark.parametrize(
    ("tried", "gain", "kept"), [(13, 12, 13), (13, 8, 13), (13, 3, 4), (13, 1.1, 1), (2, 1.2, 1)]
)
def test_players_that_gain_little_are_let_go(tried, gain, kept):
    assert players_to_keep(Size(tried, ""), gain).number == kept
