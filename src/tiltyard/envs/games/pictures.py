"""Drawings of the built-in games. They use only what agents observe, and no game's insides."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from PIL import Image, ImageDraw

from tiltyard.envs.games import ball, duel, entities, grid, maze, rescue
from tiltyard.envs.games.game import Observations, Rewards
from tiltyard.envs.rendering import Frame

SIZE = 240  # pixels
_FINENESS = 3  # Pillow draws hard edges, so pictures are drawn larger and then shrunk
_ENDING_SECONDS = 0.6

PAPER, PALE, INK = "#f6f4ef", "#d9d5cb", "#33373d"
RED, GREEN, BLUE, ORANGE, PURPLE = "#d1495b", "#3f9e62", "#2f6fbd", "#e99a2c", "#8a5fb8"

Point = tuple[float, float]


class _Canvas:
    """From (0, 0) at the top left to (1, 1)."""

    def __init__(self) -> None:
        self._scale = SIZE * _FINENESS
        self._image = Image.new("RGB", (self._scale, self._scale), PAPER)
        self._draw = ImageDraw.Draw(self._image)

    def shape(self, corners: list[Point], colour: str) -> None:
        self._draw.polygon([(x * self._scale, y * self._scale) for x, y in corners], colour)

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        """Centred on x and y."""
        self._draw.rectangle(self._around(x, y, width / 2, height / 2), colour)

    def disc(self, x: float, y: float, radius: float, colour: str, squash: float = 1) -> None:
        self._draw.ellipse(self._around(x, y, radius, radius * squash), colour)

    def border(self, colour: str) -> None:
        self._draw.rectangle((0, 0, *self._image.size), outline=colour, width=self._scale // 30)

    def frame(self, seconds: float) -> Frame:
        return Frame(np.asarray(self._image.reduce(_FINENESS)), seconds)

    def _around(self, x: float, y: float, across: float, down: float) -> list[float]:
        return [float(each * self._scale) for each in (x - across, y - down, x + across, y + down)]


def paint(game: str, seen: Observations, earned: Rewards | None) -> Frame:
    """Draw a frame. An episode's last stays longer, in green if the first team was rewarded."""
    draw, seconds = _DRAWINGS[game]
    canvas = _Canvas()
    draw(canvas, seen)
    if earned is None:
        return canvas.frame(seconds)
    outcome = earned[0] if game == "duel" else earned.sum()
    canvas.border(GREEN if outcome > 0 else RED if outcome < 0 else PALE)
    return canvas.frame(_ENDING_SECONDS)


def _ball(canvas: _Canvas, seen: Observations) -> None:
    tilt_x, tilt_z, x, z, _, _, height, _ = seen[0][0].tolist()

    def project(x: float, z: float, above: float = 0) -> Point:
        up = above - x * math.sin(tilt_x) - z * math.sin(tilt_z)
        x, z = x * math.cos(tilt_x), z * math.cos(tilt_z)
        return 0.5 + 0.075 * (x - z), 0.56 + 0.038 * (x + z) - 0.085 * up

    corners = [(a * ball.EDGE, b * ball.EDGE) for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    canvas.shape([(0.5, 0.56), (0.6, 0.95), (0.4, 0.95)], PALE)
    canvas.shape([project(*corner, -0.25) for corner in corners], INK)
    canvas.shape([project(*corner) for corner in corners], BLUE)
    canvas.disc(*project(x, z), 0.045, INK, squash=0.5)
    canvas.disc(*project(x, z, height + 0.55), 0.055, ORANGE)


def _grid(canvas: _Canvas, seen: Observations) -> None:
    """The walker holds a dot of the colour that it must reach."""
    camera, goal = (sensor[0] for sensor in seen)
    lit = camera[:, :: grid.CELL, :: grid.CELL]
    places = [0.05 + 0.9 * (cell + 0.5) / grid.SIDE for cell in range(grid.SIDE)]
    for row, column in np.ndindex(grid.SIDE, grid.SIDE):
        red, green, walker = lit[:, row, column]
        x, y = places[column], places[row]
        canvas.box(x, y, 0.21, 0.21, RED if red else GREEN if green else PALE)
        if walker:
            canvas.disc(x, y, 0.08, BLUE)
            canvas.disc(x, y, 0.035, (RED, GREEN)[goal.argmax()])


def _corridor(canvas: _Canvas, seen: Observations) -> None:
    left, right, progress, _ = seen[0][0].tolist()
    canvas.box(0.5, 0.52, 0.2, 0.8, PALE)
    canvas.box(0.5, 0.15, 0.8, 0.16, PALE)
    for x, cue in ((0.25, left), (0.75, right)):
        canvas.disc(x, 0.85, 0.06, ORANGE if cue else PALE)
    canvas.disc(0.5, 0.85 - 0.7 * progress, 0.06, BLUE)


def _entities(canvas: _Canvas, seen: Observations) -> None:
    """Each key lies under the door that it opens. The wanted colour is at the bottom."""
    keys, wanted = (sensor[0] for sensor in seen)
    colours = RED, GREEN, BLUE, ORANGE, PURPLE
    places = np.linspace(0.22, 0.78, entities.DOORS)
    for x in places:
        canvas.box(x, 0.2, 0.16, 0.24, INK)
    for row, key in enumerate(keys[keys.any(axis=1)]):
        colour, door = key[: entities.COLOURS].argmax(), key[entities.COLOURS :].argmax()
        canvas.disc(places[door], 0.4 + 0.085 * row, 0.038, colours[colour])
    canvas.box(0.5, 0.88, 0.72, 0.07, colours[wanted.argmax()])


def _rescue(canvas: _Canvas, seen: Observations) -> None:
    crew = seen[0]
    sunk = 0.2 * float(crew[0, 4])
    canvas.box(0.41, 0.62, 0.72, 0.2, INK)
    canvas.disc(0.12, 0.62, 0.06, ORANGE)
    canvas.box(0.5, 0.88, 1, 0.24, PALE)
    canvas.shape(
        [(x, y + sunk) for x, y in ((0.79, 0.52), (0.97, 0.52), (0.93, 0.6), (0.83, 0.6))], RED
    )
    for member, place in enumerate(np.rint((crew[:, 0] + 1) / 2 * rescue.BOAT).tolist()):
        x, y = 0.12 + 0.76 * place / rescue.BOAT, 0.48 + sunk * (place == rescue.BOAT)
        canvas.disc(x + 0.03 * (member - 1), y, 0.04, (BLUE, GREEN, PURPLE)[member])


def _duel(canvas: _Canvas, seen: Observations) -> None:
    """Team 0 is at the bottom."""
    own, other, offset, _, incoming, flight = seen[0][0].tolist()
    across = 0.38  # for each unit of the court's width
    canvas.box(0.5, 0.5, 2 * across + 0.06, 0.84, PALE)
    canvas.box(0.5 + across * own, 0.9, 2 * across * duel.REACH, 0.035, BLUE)
    canvas.box(0.5 + across * other, 0.1, 2 * across * duel.REACH, 0.035, ORANGE)
    canvas.disc(
        0.5 + across * (own + offset), 0.5 + 0.355 * incoming * (1 - 2 * flight), 0.028, INK
    )


def _maze(canvas: _Canvas, seen: Observations) -> None:
    side = 1 / len(maze.PLAN)
    walker, cell = seen[0][0].argmax(), 0
    for row, marks in enumerate(maze.PLAN):
        for column, mark in enumerate(marks):
            x, y = (column + 0.5) * side, (row + 0.5) * side
            canvas.box(x, y, side, side, {"#": INK, "E": GREEN}.get(mark, PAPER))
            if mark != "#":
                if cell == walker:
                    canvas.disc(x, y, 0.38 * side, BLUE)
                cell += 1


# With the seconds that each decision stays on screen.
_DRAWINGS: Mapping[str, tuple[Callable[[_Canvas, Observations], None], float]] = {
    "ball": (_ball, ball.SECONDS / 2),
    "grid": (_grid, 0.3),
    "corridor": (_corridor, 0.2),
    "entities": (_entities, 1.0),
    "rescue": (_rescue, 0.25),
    "duel": (_duel, 0.1),
    "maze": (_maze, 0.1),
}
