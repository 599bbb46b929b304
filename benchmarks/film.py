"""Draws the README's film of a PushBlock model. benchmarks/README.md has the commands."""

import sys
from pathlib import Path

import numpy as np
from harness.suite.judges import policy_of
from harness.suite.scenes.geometry import BODY
from harness.suite.scenes.push_block import BLOCK, GOAL, GOAL_PLACE, RAYS, ROOM, PushBlock
from PIL import Image, ImageDraw

from tiltyard.acting.policy import PolicyRunner
from tiltyard.envs.games.game import GameEnvironment

ARENAS, FRAMES, SIDE = 2, 90, 220  # pixels to an arena's side
WALL, FLOOR, GREEN, ORANGE, BLUE = "#39424e", "#eef0f3", "#7ccb8b", "#f08c2e", "#1f6fd6"
RAY_COLOURS = ORANGE, "#2f9e4f", "#8a94a3", "#cfd4dc"  # for the block, the goal, a wall and a miss


def draw(scene: PushBlock, arena: int) -> Image.Image:
    picture = Image.new("RGB", (3 * SIDE, 3 * SIDE), WALL)  # larger, to smooth its edges
    pen = ImageDraw.Draw(picture)

    def pixels(points: np.ndarray) -> list[tuple[float, float]]:
        points = (points.conj() / (2 * ROOM.real + 1.5) + 0.5 + 0.5j) * picture.width
        return list(zip(points.real, points.imag, strict=True))

    def box(centre: complex, half: complex, colour: str, heading: complex = 1) -> None:
        corners = np.array([half, half.conjugate(), -half, -half.conjugate()])
        pen.polygon(pixels(centre + heading * corners), colour)

    agent, heading = scene._body.position[arena], scene._body.heading[arena]
    box(0, ROOM, FLOOR)
    box(GOAL_PLACE, GOAL, GREEN)
    readings = scene.sense()[1][arena].reshape(-1, RAYS.tags + 2)
    for direction, (*tags, share) in zip(RAYS.directions()[:, 0], readings, strict=True):
        ray = np.array([0, share * RAYS.length]) * direction * heading
        pen.line(pixels(agent + ray), RAY_COLOURS[np.argmax(tags)], width=5)
    box(scene._block[arena], BLOCK, ORANGE)
    box(agent, 1.3 * BODY, BLUE, heading)
    return picture.reduce(3)


def main(model: Path, film: Path) -> None:
    scene = PushBlock(ARENAS, np.random.default_rng(1))
    game, runner = GameEnvironment(scene, 1), PolicyRunner(policy_of(model, scene.spec))
    game.reset()
    frames = []
    for _ in range(FRAMES):
        steps = game.receive().steps[scene.behavior]
        frames.append(Image.fromarray(np.hstack([draw(scene, each) for each in range(ARENAS)])))
        game.send({scene.behavior: runner.answer(steps)[0]})
    palette = Image.fromarray(np.vstack(frames)).quantize(24, Image.Quantize.MAXCOVERAGE)
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in frames)
    first.save(film, save_all=True, append_images=rest, duration=100, loop=0)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
