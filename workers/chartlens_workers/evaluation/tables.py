"""A report's figures in words and tables, for the terminal and the page alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chartlens.decision.altas import MIN_PROMPTS
from chartlens.decision.scoring import MIN_PATIENTS

Fields = Mapping[str, Any]

HEADINGS = {
    "ppv": "PPV",
    "f1": "F1",
    "mcnemar_p": "McNemar p",
    "tgs": "TGS",
    "altas": "ALTAS",
    "dola_delta": "DoLa + DeLTa",
    "always_on": "Always-on corrector",
    "tgs_published": "TGS as published",
    "tgs_centred": "TGS, centred",
    "unrouted_published": "TGS without routing",
    "unrouted_centred": "TGS without routing, centred",
    "fitted_bias": "Fitted bias, cross-validated",
    "fitted_readout": "Fitted readout, cross-validated",
    "majority": "Each question's commonest label",
    "flips_after_tgs": "Flips after TGS",
    "caa": "CAA",
    "fairsteer": "FairSteer",
    "fixed_by_tgs": "Fixed by TGS",
    "sex_dependent": "Sex-dependent",
}
FLIPS = ("flips", "near_ties", "flips_after_tgs", "flips_as_decided")
COUNTS = {*FLIPS, "answers", "fixes", "breaks", "errors", "fixed_by_tgs", "fixed_by_control"}
STAGES = ("baseline", "corrected", "released")
QUALITY = ("accuracy", "sensitivity", "specificity", "ppv", "f1")
CHANGES = ("fixes", "breaks", "fix_rate", "break_rate", "net_gain")
COMPARED = ("accuracy", *CHANGES, "mcnemar_p", "inconsistency")


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[tuple[str, str]]]  # each cell is a value and its interval
    note: str = ""


def heading(name: str) -> str:
    return HEADINGS.get(name, name.replace("_", " ").capitalize())


def summary(report: Fields) -> list[str]:
    about, released = report["about"], report["released"]
    value, interval = _cell(released, "accuracy")
    lines = [
        f"{released['answers']:,} answers from {about['items']:,} items ({about['layout']}); "
        f"policy {about['policy']}, model {about['model']} in {about['precision']}.",
        f"Released answers are right {value} of the time"
        + (f" (95% interval {interval})." if interval else "."),
        f"Against the model's own answers, they fix {released['fixes']} "
        f"and break {released['breaks']}.",
        *([review_in_words(report["review"])] if "review" in report else []),
        *about["withheld"],
    ]
    lines += [
        f"Left out, as no option fits: {n:,} labelled {v!r}." for v, n in about["left_out"].items()
    ]
    if not interval:
        lines.append(f"There are too few labels for intervals: they need {MIN_PATIENTS} patients.")
    return lines


def review_in_words(review: Fields) -> str:
    rest = review["accuracy_of_rest"]
    others = "" if rest is None else f", and {rest:.1%} of the others are right"
    return f"{review['share']:.1%} of the answers go to review{others}."


def main_tables(report: Fields) -> Iterator[Table]:
    stages = {heading(stage): report[stage] for stage in STAGES}
    yield _table(
        "The policy as it stands",
        stages,
        (*QUALITY, *COMPARED[1:]),
        "Baseline: the model's own answer, held to the labels' options. Corrected: the "
        "correction that is recorded. Released: what users get.",
        across=True,
    )
    if len(report.get("questions", ())) > 1:
        released = {name: own["released"] for name, own in report["questions"].items()}
        measures = ("answers", *QUALITY, "fixes", "breaks", "inconsistency")
        yield _table("Released answers by question", released, measures)
    yield _table(
        "Every method against the baseline",
        _headed({"baseline": report["baseline"]} | report["methods"]),
        COMPARED,
        "For comparison only: none of these is released without a validation. The oracle takes "
        "the corrector's answer wherever the baseline is wrong.",
    )
    if probes := report.get("probes"):
        note = "Flips are the model's own, on the note as it was written. Near ties are rounding."
        yield _table("Probes", _headed(probes), ("answers", *FLIPS), note)
    if cited := {
        f"{heading(method)}, {heading(group).lower()}": entry
        for group, methods in report.get("evidence", {}).items()
        for method, entry in methods.items()
    }:
        note = "Accuracy is how often the first sentence is one that a person marked."
        yield _table("Evidence", cited, ("answers", "accuracy"), note)
    if routes := {
        f"{heading(route)}, {lens}": taken
        for lens, study in report.get("tgs", {}).items()
        for route, taken in study["routes"].items()
    }:
        yield _table("TGS's routes", routes, ("answers", "share", "fixes", "breaks", "break_rate"))
    if (activation := report.get("activation")) is not None:
        rows = {_setting(row): row for row in activation["methods"]}
        note = f"Trained on {activation['pairs']} contrastive pairs from the other 30%."
        yield _table("On 70% of the patients", rows, COMPARED, note if rows else f"{note} Too few.")


def side_tables(report: Fields) -> Iterator[Table]:
    if len(report.get("questions", ())) > 1:
        corrected = {name: own["corrected"] for name, own in report["questions"].items()}
        yield _table("The recorded correction by question", corrected, COMPARED)
    if paper := report.get("paper_scoring"):
        note = (
            "Decoding is not held to the options, and each probe sentence counts as an answer. "
            f"{paper['non_answers']:,} original non-answers are left out."
        )
        yield _table("Scored as the TGS paper scores", _headed(paper["methods"]), COMPARED, note)
    if errors := {
        f"{heading(kind)}, {lens}": counts
        for lens, study in report.get("tgs", {}).items()
        for kind, counts in (study["errors"] or {}).items()
    }:
        note = "The control pushes every answer towards its label, as hard as TGS does on average."
        yield _table(
            "Which errors TGS fixes", errors, ("errors", "fixed_by_tgs", "fixed_by_control"), note
        )
    if sweep := report.get("cosine_sweep"):
        protocols = [name for name in sweep[0] if name != "cosine"]
        yield _table(
            "Accuracy by cosine threshold", {f"{r['cosine']:.2f}": r for r in sweep}, protocols
        )


def findings(report: Fields) -> Iterator[str]:
    for lens, study in report.get("tgs", {}).items():
        if held := study["held_out"]:
            yield (
                f"TGS, {lens}: with alpha and tau chosen on 30% of the patients, the net gain on "
                f"the rest averages {held['mean_net_gain']:+.1f} over {held['splits']} splits, and "
                f"is positive in {held['share_positive']:.0%} of them."
            )
    altas = report["altas"]
    verdicts = ", ".join(f"{n:,} {why.replace('_', ' ')}" for why, n in altas["gate"].items())
    yield (
        f"ALTAS's gate: {verdicts}. Mean entropy is {altas['mean_entropy']:.2f} nats, and mean R² "
        f"{altas['r2']:.2f} ({altas['r2_top']:.2f} over the top 30% of layers)."
    )
    if "uncalibrated" in altas["gate"]:
        yield f"The gate stays shut until R² is measured on {MIN_PROMPTS} prompts or more."
    if altas["does_no_harm"] is not None:
        verdict = "passes" if altas["does_no_harm"] else "fails"
        yield f"ALTAS {verdict} the one-point do-no-harm test."


def _headed(rows: Fields) -> Fields:
    return {heading(name): row for name, row in rows.items()}


def _setting(row: Fields) -> str:
    where = f", layer {row['layer']}, x{row['multiplier']:g}" if "layer" in row else ""
    return heading(row["method"]) + where


def _table(
    title: str, rows: Fields, measures: Sequence[str], note: str = "", across: bool = False
) -> Table:
    """With `across`, the measures run down the side."""
    shown = [name for name in measures if any(row.get(name) is not None for row in rows.values())]
    if across:
        cells = [[(heading(m), ""), *(_cell(row, m) for row in rows.values())] for m in shown]
        return Table(title, ["", *rows], cells, note)
    cells = [[(name, ""), *(_cell(row, m) for m in shown)] for name, row in rows.items()]
    return Table(title, ["", *map(heading, shown)], cells, note)


def _cell(row: Fields, measure: str) -> tuple[str, str]:
    def spelled(value: float) -> str:
        if measure == "mcnemar_p":
            return "<0.001" if value < 0.001 else f"{value:.3f}"
        if measure == "net_gain":
            return f"{round(value):+,}" if round(value) else "0"
        return f"{value:,}" if measure in COUNTS else f"{value:.1%}"

    if row.get(measure) is None:
        return "", ""
    interval = " to ".join(map(spelled, row.get("intervals", {}).get(measure, ())))
    return spelled(row[measure]), interval.replace("%", "").replace("100.0", "100")
