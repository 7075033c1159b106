"""The report of `annotate`, and the sentences about an attribute that is inferred from a few answers."""

import shlex
from collections.abc import Sequence
from typing import cast

from unskew.reports.answers import Answer, advice, limits
from unskew.reports.blocks import Block, Bullets, Command, Part, Section, Table, Text
from unskew.reports.provenance import sizes_section
from unskew.reports.wording import count, estimate, quoted
from unskew.results import AnnotationSummary, InferredAttribute
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.runs.record import AnnotateRecord, AnyRecord, MultiLabelRecord, SupervisedRecord

SHARED_FLAGS = ("--positive", "--root", "--model", "--image-size")
STRONG_ASSOCIATION, WEAK_ASSOCIATION = 0.75, 0.6


def answer(record: AnnotateRecord) -> Answer:
    annotation = record.results
    name, answers = annotation.attribute, count(annotation.answered, "answer")
    counts = Table("", ["Value", "Answers"], [[value, n] for value, n in annotation.counts.items()])
    parts = [Part("What the answers show", [Bullets(findings(annotation)), counts])]
    if not annotation.beats_chance:
        action = "Answer more images: the same command continues. Until then, no model can be corrected for it."
        return Answer(f"“{name}” cannot be inferred from these {answers}.", [advice(action), *parts])
    doubts = limits(
        f"Whether a model relies on “{name}”. The comparison shows that.",
        "Whether the model-labelled answers are right. To check them, run annotate again without --by-words."
        if annotation.model_labelled
        else "",
    )
    remedy = advice("Compare the remedies, which infers the value of every other image and corrects for it.")
    return Answer(f"“{name}” can be inferred from {answers}.", [remedy, *parts, doubts], [Command(annotation.command)])


def details(run: Run, record: AnnotateRecord, *, images: bool) -> list[Section]:
    return [sizes_section(record.data)]


def findings(summary: AnnotationSummary) -> list[str]:
    """Say how accurate the inference is, how strongly the attribute follows the label, and whether to go on."""
    texts = problems(summary)
    if summary.accuracy is not None and summary.accuracy_interval and summary.association is not None:
        figure, strength = estimate(summary.accuracy, summary.accuracy_interval), summary.association
        verb = "agree with the model-labelled answers" if summary.model_labelled > summary.answered / 2 else "are right"
        how = "strongly" if strength >= STRONG_ASSOCIATION else "somewhat" if strength >= WEAK_ASSOCIATION else "hardly"
        texts += [
            f"The guesses {verb} for about {figure} of the training images. That is judged on held-out answers, "
            "which are mostly hard ones, so it errs on the low side.",
            f"“{summary.attribute}” {how} follows the label: {strength:.2f}, where 0.5 is not at all and 1 is fully.",
        ]
    more = "More answers would help." if summary.more_would_help else "More answers would change little."
    return [*texts, more]


def problems(summary: AnnotationSummary) -> list[str]:
    texts = []
    if absent := [value for value, n in summary.counts.items() if not n]:
        texts.append(
            f"There is no answer {quoted(absent, 'or')}, so no image is taken to have it or is corrected for it."
        )
    if summary.accuracy is not None and not summary.beats_chance:
        texts.append(f"Within a class, the guesses of “{summary.attribute}” are no better than chance.")
    return texts


def inference_sentence(inferred: InferredAttribute) -> str:
    by_model = f", of which {inferred.model_labelled:,} are model-labelled" if inferred.model_labelled else ""
    text = (
        f"“{inferred.attribute}” is inferred for most images from {count(inferred.answered, 'answer')}{by_model}. Its "
        f"held-out accuracy is {estimate(inferred.accuracy, inferred.accuracy_interval)}."
    )
    if inferred.estimated_test_rows:
        text += (
            f" That includes {count(inferred.estimated_test_rows, 'test image')}, so figures by group are estimates."
        )
    return text


def suggestion(
    record: AnyRecord, flags: Sequence[str], lead: str, attribute: str = "NAME", values: Sequence[str] = ("A", "B")
) -> list[Block]:
    """Return the command that would check a suspicion on a run's rows. `flags` are those that `compare` needs."""
    if "--features" in flags:  # there may be no images to show
        return []
    folder = record.results.folder
    if folder is None or record.data.is_in_memory:
        return [Text(lead), Command(f"unskew.annotate(data, attribute={attribute!r}, values={list(values)!r})")]
    pairs = [pair for pair in zip(flags[::2], flags[1::2], strict=True) if pair[0] in SHARED_FLAGS]
    words = ["unskew", "annotate", str(folder / layout.SPLITS), "--attribute", attribute, "--values", ",".join(values)]
    return [Text(lead), Command(shlex.join([*words, *(word for pair in pairs for word in pair)]))]


def without_attributes(record: SupervisedRecord | MultiLabelRecord) -> list[Block]:
    """Return the suggestion for a run that had no attribute."""
    if record.data.attributes:
        return []
    features, size = record.settings.get("features"), record.settings.get("image_size")
    flags = ["--features", features] if features else ["--image-size", str(size)] if size else []
    lead = (
        "If you suspect something, such as a ruler or a background, name it and its values, and answer for 100 images:"
    )
    return suggestion(cast(AnyRecord, record), flags, lead)
