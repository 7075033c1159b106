"""What a dry run prints."""

from itertools import groupby

from rich.filesize import decimal

from unskew.reports.blocks import Block, Bullets, Headline, Table, Text
from unskew.reports.wording import count, duration, settings_text
from unskew.results import Estimate

SHOWN_TRIALS = 8


def blocks(estimate: Estimate) -> list[Block]:
    shown: list[Block] = []
    for (run, method), grouped in groupby(estimate.trials, lambda trial: (trial.run, trial.method)):
        trials = list(grouped)
        length = f" of {count(trials[0].epochs, 'epoch')}" if trials[0].epochs > 1 else ""
        settings = [settings_text(trial.settings) for trial in trials[:SHOWN_TRIALS]]
        if len(trials) > SHOWN_TRIALS:
            settings.append(f"and {len(trials) - SHOWN_TRIALS:,} more; --json has them all")
        shown += [Text(f"{run or method}: {count(len(trials), 'trial')}{length}"), Bullets(settings)]
    stages = [[stage.name, duration(stage.seconds)] for stage in estimate.stages]
    shown.append(Table("Estimated from a few timed steps, for one process on this machine", ["Stage", "Time"], stages))
    total = (
        f"{count(len(estimate.trials), 'trial')} in about {duration(estimate.seconds)}. The cache would grow by "
        f"{decimal(estimate.cache_bytes)}, and the run would take up to {decimal(estimate.run_bytes)}."
    )
    shown.append(Headline(f"{total} Nothing was trained."))
    if estimate.fits > 1:
        shown.append(Text(f"That time allows for {estimate.fits:,} fits of each trial, over all folds."))
    if stopped := estimate.stopped_trials:
        shown.append(Text(f"That time allows for successive halving, which stops {count(stopped, 'trial')}."))
    if estimate.efforts:
        times = (f"{effort} about {duration(seconds)}" for effort, seconds in estimate.efforts.items())
        shown.append(Text(f"By --effort: {', '.join(times)}."))
    return shown
