"""Which file to ship, its score, and whether its lead is clear: the opening of every page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tiltyard.console import quoted
from tiltyard.reports.candidates import Candidate, is_copy
from tiltyard.reports.groups import Run
from tiltyard.reports.tournaments import KeptTournament
from tiltyard.runs.search import StoredSearch
from tiltyard.training.judging.estimate import STANDARD_ERRORS, Estimate
from tiltyard.wording import compact, counted, number


@dataclass(frozen=True)
class Advice:
    behavior: str
    files: Sequence[str]  # several, if nothing tells them apart
    score: str
    lead: str
    is_clear: bool | None = None  # None if its lead was not measured
    is_final: bool = True
    command: str = ""  # that would settle it
    rivals: Sequence[Candidate] = ()  # if several runs were compared, best first


def advice_for(
    runs: Sequence[Run],
    searches: Mapping[Path, StoredSearch],
    tournaments: Sequence[KeptTournament],
) -> Iterator[Advice]:
    """One for each behavior that has a model. A search is represented by its winner."""
    trials = {each for folder, search in searches.items() for each in search.folders(folder)}
    winners = {search.best_run(folder): search for folder, search in searches.items()}
    entered = [run for run in runs if run.folder in winners or run.folder not in trials] or runs
    for behavior in dict.fromkeys(name for run in entered for name in run.candidates):
        rivals = [run.candidates[behavior] for run in entered if behavior in run.candidates]
        rivals.sort(key=lambda each: -each.merit)
        advice = of_one_run(behavior, rivals[0])
        if len(rivals) > 1:
            advice = _of_comparison(advice, rivals)
        elif search := winners.get(rivals[0].folder.path):
            advice = _of_search(advice, search)
        played = (_of_tournament(advice, rivals, each) for each in tournaments)
        yield next(filter(None, played), advice)


def of_one_run(behavior: str, model: Candidate) -> Advice:
    verdict, command = model.verdict, ""
    if not model.is_final:
        lead = "The run has not made its last save, so its models have not been compared by play."
    elif verdict is None:
        lead = "It was not compared by play with the run's other models."
        rank = (
            ["match", model.run] if model.measure.is_rating else ["evaluate", model.run, "--rank"]
        )
        command = _command(*rank)
    elif verdict.is_clear is None:
        lead = "No earlier model of the run had scored better, so it had no rival."
    else:
        how = "played" if verdict.episodes or model.measure.is_rating else "scored"
        lead = f"It {how} clearly better than the run's other models."
        if not verdict.is_clear:
            lead = f"Another of the run's models {how} about as well, so either would do."
    is_clear = verdict.is_clear if verdict else None
    return Advice(behavior, [model.name], _score(model), lead, is_clear, model.is_final, command)


def source(model: Candidate) -> str:
    """Where its score comes from."""
    if (verdict := model.verdict) and verdict.episodes and verdict.cut_at is None:
        return f"over {counted(verdict.episodes, 'episode')} after training"
    return "in training"


def margin(model: Candidate) -> str:
    if not model.error or model.measure.is_rating:
        return ""
    return f" ± {compact(STANDARD_ERRORS * model.error, 2)}"


def _score(model: Candidate) -> str:
    origin = f"It was saved at step {model.steps:,}"
    if model.score is None:
        return f"{origin}, and has no score."
    score = f"{number(model.score)}{margin(model)} {source(model)}"
    text = f"{origin}, and its {model.measure.name} was {score}."
    if (verdict := model.verdict) and verdict.cut_at is not None:
        text += (
            f" After training, it earned {number(verdict.score)} in episodes that were cut short "
            f"at {counted(verdict.cut_at, 'tick')}."
        )
    return text + " Lower is better." * model.measure.minimize


def _of_comparison(advice: Advice, rivals: Sequence[Candidate]) -> Advice:
    first, second = rivals[:2]
    advice = replace(advice, rivals=rivals, is_clear=None, command="")
    scored = [each for each in rivals if each.score is not None]
    reason = ""
    if first.measure.is_rating:
        reason = "Each run's ELO is measured against its own past, so only a match can choose."
        advice = replace(advice, command=_command("match", *(each.run for each in rivals)))
    elif len({each.measure for each in scored}) != 1:
        reason = "The runs have no one measure by which to compare them."
    elif len({each.lessons for each in scored}) > 1:
        reason = "The runs ended in different lessons, so their scores cannot be compared."
    if reason:
        return replace(advice, files=[each.name for each in rivals], score="", lead=reason)
    if second.score is None:
        return replace(advice, lead="No other run has a score.")
    against = f"{second.name}, which scored {number(second.score)}{margin(second)},"
    if first.error is None or second.error is None:
        lead = f"Its lead over {against} may be luck: the spread of the scores was not recorded."
        return replace(advice, lead=lead, command=_command("evaluate", first.run))
    is_clear = Estimate(first.merit, first.error).beats(Estimate(second.merit, second.error))
    lead = f"Its lead over {against} {'is more than luck' if is_clear else 'may be luck'}."
    return replace(advice, lead=lead, is_clear=is_clear)


def _of_search(advice: Advice, search: StoredSearch) -> Advice:
    assert search.best
    lead, is_clear = f"It has the settings of {search.best.run_id}, which ranks first", None
    others = (each for each in search.trials if each is not search.best)
    if search.runner_up:
        lead, is_clear = f"{lead}, but {search.runner_up.run_id} may be as good.", False
    elif search.best.rerun_interval and any(each.rerun_interval for each in others):
        lead, is_clear = f"{lead}, and beat the other finalists on fresh seeds.", True
    else:
        lead += ". Its lead was not tested on fresh seeds, so it may be luck."
    return replace(advice, lead=lead, is_clear=is_clear, command="")


def _of_tournament(
    advice: Advice, rivals: Sequence[Candidate], kept: KeptTournament
) -> Advice | None:
    """None unless all of these runs played as they are now, and a model of theirs won."""
    result, folders = kept.result, {each.folder.path.resolve(): each for each in rivals}
    if kept.outdated_by or not folders.keys() <= kept.runs.keys():
        return None

    def file_of(player: str) -> Path | None:
        own = result.models.get(player, ())
        stem = rivals[0].folder.behavior(advice.behavior).path.name
        named = (x for x in own if x.parent.name == stem or x.stem.removesuffix("-best") == stem)
        return next(named, own[0] if len(own) == 1 else None)

    winner, *others = result.ratings
    file = file_of(winner.player)
    home = next((each for each in folders if file and file.is_relative_to(each)), None)
    if not (file and home and file.is_file()):
        return None
    model = folders[home]
    name = f"{model.run}/{file.relative_to(home).as_posix()}"
    name = model.name if is_copy(file, model.file) else name
    # A run's best model is often its last one too.
    second = next((x for x in others if not is_copy(file, file_of(x.player) or home)), others[0])
    pair = next(
        x for x in result.pairings if {x.player, x.opponent} == {winner.player, second.player}
    )
    share = result.score_of(winner.player, second.player) or 0.0
    is_clear = share > 0.5 and not pair.interval[0] <= 0.5 <= pair.interval[1]
    is_clear &= not any(winner.player in cycle for cycle in result.cycles)
    score = f"It won the tournament as “{winner.player}”, with a rating of {winner.rating:,.0f}."
    lead = (
        f"It took {share:.0%} of the points from the runner-up, “{second.player}”, "
        f"{'which is more than luck' if is_clear else 'which does not show that it is stronger'}."
    )
    return Advice(advice.behavior, [name], score, lead, is_clear, model.is_final, "", advice.rivals)


def _command(*words: str) -> str:
    return quoted(["tiltyard", *words])
