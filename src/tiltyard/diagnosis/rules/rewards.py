"""Rules about what the agent is paid."""

import math
from collections.abc import Iterator

from tiltyard.diagnosis.evidence import Evidence
from tiltyard.diagnosis.rules.common import has_played
from tiltyard.wording import number

_STEPS_WITHOUT_REWARD = {False: 5_000, True: 100_000}  # by whether the learner explores
_LEAST_STEPS = 1_000
_RARE = 0.02  # of all rewards
_LEAST_ORDINARY = 0.05  # smaller rewards are time penalties, beside which any prize looks huge
_OUTLIER_DURING, _OUTLIER_AT_END = 300, 2_000  # times the ordinary size
_LARGE = 100
_LEAST_MATCHES = 100


def no_reward(evidence: Evidence) -> Iterator[str]:
    rewards, steps = evidence.rewards, evidence.steps
    least = _LEAST_STEPS if evidence.is_finished else _STEPS_WITHOUT_REWARD[evidence.explores]
    if rewards.low != rewards.high or evidence.imitates or steps < least:
        return
    if not has_played(evidence):
        return
    has_only_timed_out = not evidence.terminated and (evidence.episodes or evidence.is_finished)
    if rewards.low == 0:
        yield (
            f"It earned no reward in {steps:,} steps and {evidence.episodes:,} episodes. Check "
            "that the game calls AddReward or, in Python, returns a reward from step. If random "
            "play cannot reach the reward, pay for getting nearer to it, or start with an easier "
            "lesson."
        )
    elif has_only_timed_out and not evidence.starts_trained:
        yield (
            f"Each of its {steps:,} steps paid {number(rewards.low)}, and only the time limit ever "
            "ended an episode, so no action is better than another. Pay for getting nearer to the "
            "goal, or start with an easier lesson."
        )


def reward_outliers(evidence: Evidence) -> Iterator[str]:
    rewards = evidence.rewards
    groups = [
        (math.sqrt(squares / count), count, ratio)
        for by_power, ratio in (
            (rewards.during, _OUTLIER_DURING),
            (rewards.at_end, _OUTLIER_AT_END),
        )
        for count, squares in by_power.values()
    ]
    groups.sort()
    for split in range(1, len(groups)):
        usual, (size, _, ratio) = groups[:split], groups[split]
        count, rare = (sum(group[1] for group in part) for part in (usual, groups[split:]))
        ordinary = math.sqrt(sum(each * each * times for each, times, _ in usual) / count)
        is_rare = rare < _RARE * count or ratio == _OUTLIER_AT_END
        if count >= _LEAST_STEPS / 10 and is_rare and _LEAST_ORDINARY <= ordinary < size / ratio:
            yield (
                f"Its rewards are usually about {number(ordinary)} in size, but {rare:,} of them "
                f"were far larger, up to {number(max(rewards.low, rewards.high, key=abs))}. Those "
                "swamp all else that it learns. Look for a division by a small number or a "
                "teleport, and clamp each reward to about -1 to 1."
            )
            return


def reward_scale(evidence: Evidence) -> Iterator[str]:
    groups = [*evidence.rewards.during.items(), *evidence.rewards.at_end.items()]
    large = sum(count for power, (count, _) in groups if 10.0**power >= _LARGE)
    if (
        not evidence.scales_rewards
        and evidence.steps >= _LEAST_STEPS
        and large > evidence.steps / 4
    ):
        low, high = number(evidence.rewards.low), number(evidence.rewards.high)
        yield (
            f"Its rewards range from {low} to {high}, and are often {_LARGE} or more in size, "
            "which this trainer learns badly from. Scale them to about -1 to 1, or use "
            "trainer_type: auto."
        )


def profits_from_ending(evidence: Evidence) -> Iterator[str]:
    """A race to a goal looks alike, but random play seldom wins one, and its end costs nothing."""
    if len(evidence.windows) < 3 or evidence.plays_itself:
        return
    first, *_, last = evidence.windows
    is_hurried = last.terminated > 0.8 and last.length < 0.75 * first.length
    is_punished = last.last_reward < 1.5 * last.step_reward
    is_easy = first.terminated > 0.9 and first.length < 200 and not evidence.starts_trained
    if is_hurried and last.step_reward < 0 and last.last_reward <= 0 and (is_punished or is_easy):
        yield (
            f"Its episodes have shrunk from {number(first.length)} steps to "
            f"{number(last.length)}. Each step pays {number(last.step_reward)} and the last "
            f"{number(last.last_reward)}, so it gains by ending them. Unless that ending is the "
            "goal, pay it for staying alive, or make failure cost more than a whole episode of "
            "steps."
        )


def not_zero_sum(evidence: Evidence) -> Iterator[str]:
    teams = evidence.teams.values()
    if len(teams) != 2 or min(team.episodes for team in teams) < _LEAST_MATCHES:
        return
    wins = sum(team.wins / team.episodes for team in teams) / 2
    losses = sum(team.losses / team.episodes for team in teams) / 2
    if abs(wins - losses) > max(0.5 * (wins + losses), 0.05):
        yield (
            f"Over both teams, {wins:.0%} of episodes ended with a positive reward and "
            f"{losses:.0%} with a negative one. Unless one side's win is the other's loss, the "
            "sides gain by helping each other, or by putting off the end. End a match with 1 for "
            "the winner, -1 for the loser, and 0 for a draw."
        )
