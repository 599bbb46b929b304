"""OpenSpiel's small pokers as PettingZoo games, and a model's exact exploitability in them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pyspiel
from gymnasium import spaces
from pettingzoo import AECEnv

from tiltyard.acting.frozen import read_model
from tiltyard.acting.unity_rules import ModelView
from tiltyard.devices.runtime import open_session

from ..judges import Player, Scores

# From what a player sees and remembers (None at first), to each action's weight and its memory.
Strategy = Callable[
    [dict[str, np.ndarray], np.ndarray | None], tuple[np.ndarray, np.ndarray | None]
]


class Poker(AECEnv):
    """A player sees its information state: its cards and all the bets so far."""

    def __init__(self, name: str) -> None:
        self._game, self._random = pyspiel.load_game(name), np.random.default_rng()
        self.metadata = {"name": name}
        self.possible_agents = ["player_0", "player_1"]
        self._actions = spaces.Discrete(self._game.num_distinct_actions())
        self._observations = spaces.Dict(
            observation=spaces.Box(0, 1, (self._game.information_state_tensor_size(),)),
            action_mask=spaces.MultiBinary(int(self._actions.n)),
        )

    def observation_space(self, agent):
        return self._observations

    def action_space(self, agent):
        return self._actions

    def observe(self, agent):
        return _seen(self._state, self.possible_agents.index(agent))

    def reset(self, seed=None, options=None):
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self.agents, self._state = list(self.possible_agents), self._game.new_initial_state()
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self._deal()

    def step(self, action):
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
        else:
            self._state.apply_action(int(action))
            self._deal()

    def _deal(self) -> None:
        state = self._state
        while state.is_chance_node():
            cards = state.legal_actions()  # which are equally likely
            state.apply_action(cards[self._random.integers(len(cards))])
        self.rewards = dict(zip(self.agents, state.returns(), strict=True))  # 0 until the end
        self._cumulative_rewards = dict(self.rewards)
        self.terminations = dict.fromkeys(self.agents, state.is_terminal())
        self.agent_selection = self.agents[max(state.current_player(), 0)]


leduc, kuhn = partial(Poker, "leduc_poker"), partial(Poker, "kuhn_poker")


def _seen(state: pyspiel.State, player: int) -> dict[str, np.ndarray]:
    mask = np.zeros(state.num_distinct_actions(), np.int8)
    mask[state.legal_actions(player)] = 1
    return {"observation": np.float32(state.information_state_tensor(player)), "action_mask": mask}


def judge(name: str, model: Player) -> Scores:
    """The chips a hand that a best response wins, as the mean over both seats."""
    game, table = pyspiel.load_game(name), {}
    strategy = strategy_of(model) if model else lambda seen, _: (seen["action_mask"], None)
    remembered = {}  # after each information state, which holds all that its player has seen

    def visit(state: pyspiel.State, memories: dict[int, np.ndarray | None]) -> None:
        if (player := state.current_player()) >= 0:
            if (key := state.information_state_string()) not in table:
                weights, remembered[key] = strategy(_seen(state, player), memories.get(player))
                legal = state.legal_actions()
                table[key] = list(zip(legal, weights[legal] / weights[legal].sum(), strict=True))
            memories = memories | {player: remembered[key]}
        for action in state.legal_actions():
            visit(state.child(action), memories)

    visit(game.new_initial_state(), {})
    return {"exploitability": pyspiel.exploitability(game, table)}


def strategy_of(path: Path) -> Strategy:
    """A model gives only the action that it drew, so this reads what it draws from."""
    model = read_model(path)
    size = ModelView(model).memory_size
    (logits,) = [node.input[0] for node in model.graph.node if node.op_type == "Multinomial"]
    model.graph.output.append(onnx.ValueInfoProto(name=logits))
    session = open_session(model)

    def strategy(seen, memory):
        feed = {
            "obs_0": seen["observation"][None],
            "action_masks": np.float32([seen["action_mask"]]),
        }
        if size:
            feed["recurrent_in"] = np.zeros((1, 1, size), np.float32) if memory is None else memory
        (row,), *kept = session.run([logits, *["recurrent_out"] * bool(size)], feed)
        return np.exp(np.float64(row - row.max())), kept[0].reshape(1, 1, size) if size else None

    return strategy
