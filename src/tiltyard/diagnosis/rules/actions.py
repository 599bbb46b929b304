"""Rules about what the agent does."""

from collections.abc import Iterator, Sequence

from tiltyard.diagnosis.evidence import CLEAR_EFFECT, Action, Evidence
from tiltyard.diagnosis.rules.common import has_gained, has_had_time, has_played, listed

_LEAST_STEPS = 4_000
_LEAST_VARIATION = 1_500  # enough for a correlation of 0.15 to show
_MOST_UNEXPLAINED = 0.5
_MOSTLY, _CERTAIN = 0.9, 0.02


def actions_without_effect(evidence: Evidence) -> Iterator[str]:
    tested = [each for each in evidence.actions if each.variation >= _LEAST_VARIATION]
    idle = [each for each in tested if each.effect < CLEAR_EFFECT]
    if not idle or evidence.steps < _LEAST_STEPS or not has_played(evidence):
        return
    if evidence.unexplained_reward > _MOST_UNEXPLAINED:  # as when it pays for recalling a cue
        return
    # The test sees few steps ahead, in few values. Where it may miss an effect, the score decides.
    has_short_episodes = evidence.episodes > evidence.steps / 3
    is_thorough = evidence.sees_all_effects and not has_short_episodes
    if all(each.effect < CLEAR_EFFECT for each in evidence.actions):
        is_due = (is_thorough and not evidence.remembers) or has_had_time(evidence, evidence.steps)
        if not is_due or has_gained(evidence):
            return
    elif not (idle := [each for each in idle if is_thorough and each.kind == "continuous"]):
        return
    yield (
        f"Nothing that it observes or earns has depended on {_named(idle)}, over "
        f"{evidence.steps:,} steps. Check that OnActionReceived (in Python, step) applies the "
        "action at that index, that nothing overrides it, and that the agent observes what it "
        "moves."
    )


def saturated_actions(evidence: Evidence) -> Iterator[str]:
    """Swinging between both limits is often the best play, so only one limit counts."""
    held = [each for each in evidence.actions if max(each.at_limits) > _MOSTLY]
    if held and evidence.steps >= _LEAST_STEPS:
        share = min(max(each.at_limits) for each in held)
        yield (
            f"It holds {_named(held)} at one limit in {share:.0%} of its latest steps. Either the "
            "game pays for that alone, or the action is too weak. Check the reward, give the "
            "action more force, or lower learning_rate."
        )


def collapsed_entropy(evidence: Evidence) -> Iterator[str]:
    """An agent that has mastered its game is right to be certain."""
    free = [each for each in evidence.actions if len(each.shares) > 1]
    is_certain = free and all(each.randomness < _CERTAIN for each in free)
    if (
        is_certain
        and len(evidence.windows) >= 3
        and not (evidence.plays_itself or has_gained(evidence))
    ):
        yield (
            f"It has stopped trying other values for {_named(free)}, although it scores no better "
            "than at random. Lower learning_rate, raise beta (init_entcoef under sac), and start a "
            "new run."
        )


def _named(actions: Sequence[Action]) -> str:
    nouns = {"continuous": "continuous action", "branch": "discrete action"}
    by_noun = {noun: [x.index for x in actions if x.kind == kind] for kind, noun in nouns.items()}
    return " and ".join(listed(noun, indices) for noun, indices in by_noun.items() if indices)
