"""A report's charts, as SVG."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .tables import Fields, heading

BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"  # told apart by colour-blind readers too
LENS_COLOURS = {"published": ORANGE, "centred": BLUE}
MARKED = ("fitted_bias", "contextual_calibration", "always_on", "chain_of_thought")


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: str


def charts(report: Fields) -> Iterator[Chart]:
    if lenses := report.get("tgs"):
        yield Chart(
            "The three trajectory shapes",
            "How far each layer leans towards the final answer: the median and the middle half. "
            "Steering can help only where right and wrong answers take different paths.",
            _shapes(lenses),
        )
        yield Chart(
            "Fixes against breaks",
            "Each curve strengthens a correction step by step. Above the dashed line it fixes "
            "more answers than it breaks.",
            _trade_off(report),
        )
        yield Chart(
            "Net gain by alpha and tau",
            "Picking the best cell here would flatter it; the held-out figures below do not.",
            _grids(lenses),
        )
        yield Chart(
            "Net gain by steering layer", "The layer is fixed for all answers.", _layers(lenses)
        )
    yield Chart(
        "ALTAS's entropy threshold",
        "The corrector takes the answers whose entropy is above the threshold. The gate's tests "
        "of R² and of the clinical tag are held open here.",
        _entropy(report),
    )


def _panels(rows: int, columns: int, height: float) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(9, height * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False)
    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _svg(figure: Figure) -> str:
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "chartlens"}):
        figure.savefig(out := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return out.getvalue()


def _zero(panel: Axes) -> None:
    panel.axhline(0, color="grey", linewidth=0.6)


def _shapes(lenses: Fields) -> str:
    figure, axes = _panels(len(lenses), 3, 2.8)
    for row, (lens, study) in zip(axes, lenses.items(), strict=True):
        row[0].set_ylabel(f"Margin, {lens} lens")
        for panel, (shape, outcomes) in zip(row, study["shapes"].items(), strict=True):
            panel.set(title=heading(shape) + ("" if outcomes else " (none)"), xlabel="Layer")
            panel.sharey(row[0])
            _zero(panel)
            for outcome, found in outcomes.items():
                low, median, high = found["quartiles"]
                colour, dashes = (BLUE, "-") if outcome == "right" else (ORANGE, "--")
                panel.fill_between(range(len(low)), low, high, color=colour, alpha=0.15, lw=0)
                panel.plot(median, dashes, color=colour, label=f"{found['answers']:,} {outcome}")
            if outcomes:
                panel.legend(frameon=False, fontsize="small")
    return _svg(figure)


def _trade_off(report: Fields) -> str:
    figure, ((panel,),) = _panels(1, 1, 4.2)

    def draw(rows: list[Fields], style: str, label: str, colour: str) -> None:
        points = [[100 * (row[rate] or 0) for row in rows] for rate in ("break_rate", "fix_rate")]
        panel.plot(*points, style, color=colour, label=label, markersize=5, clip_on=False)

    tau = report["about"]["tgs"]["tau"]
    for lens, study in report["tgs"].items():
        nearest = min((cell["tau"] for cell in study["grid"]), key=lambda other: abs(other - tau))
        cells = [cell for cell in study["grid"] if cell["tau"] == nearest]
        draw(cells, "o-", f"TGS, {lens}, tau {nearest:g}", LENS_COLOURS[lens])
    for sign, style, side in ((1, "^:", "positive"), (-1, "v:", "negative")):
        if rows := [row for row in report["constant_bias"] if row["bias"] * sign > 0]:
            draw(rows, style, f"Constant bias, {side}", GREEN)
    for name, marker in zip(MARKED, "sDPX", strict=True):
        if name in report["methods"]:
            draw([report["methods"][name]], marker, heading(name), "black")
    if 0 < (accuracy := report["baseline"]["accuracy"]) < 1:
        slope = accuracy / (1 - accuracy)
        panel.axline((0, 0), slope=slope, color="grey", linestyle="--", label="No net gain")
    panel.set(xlabel="Right answers broken (%)", ylabel="Errors fixed (%)", xlim=0, ylim=0)
    figure.legend(frameon=False, loc="outside right upper", fontsize="small")
    return _svg(figure)


def _grids(lenses: Fields) -> str:
    figure, (axes,) = _panels(1, len(lenses), 2.8)
    reach = max(1, *(abs(cell["net_gain"]) for study in lenses.values() for cell in study["grid"]))
    for panel, (lens, study) in zip(axes, lenses.items(), strict=True):
        alphas, taus = (sorted({cell[name] for cell in study["grid"]}) for name in ("alpha", "tau"))
        nets = np.reshape([cell["net_gain"] for cell in study["grid"]], (len(alphas), -1)).T
        panel.pcolormesh(
            range(len(alphas)), range(len(taus)), nets, cmap="RdBu", vmin=-reach, vmax=reach
        )
        for (y, x), net in np.ndenumerate(nets):
            colour = "white" if abs(net) > 0.6 * reach else "black"
            panel.text(x, y, f"{net:+}", ha="center", va="center", color=colour)
        panel.set(title=f"{heading(lens)} lens", xlabel="Alpha", ylabel="Tau")
        panel.set_xticks(range(len(alphas)), alphas)
        panel.set_yticks(range(len(taus)), taus)
    return _svg(figure)


def _layers(lenses: Fields) -> str:
    figure, ((panel,),) = _panels(1, 1, 2.8)
    _zero(panel)
    for lens, study in lenses.items():
        nets = [row["net_gain"] for row in study["layer_sweep"]]
        panel.plot(nets, ".-", color=LENS_COLOURS[lens], label=f"{heading(lens)} lens")
    panel.set(xlabel="Steering layer", ylabel="Fixes minus breaks")
    panel.legend(frameon=False)
    return _svg(figure)


def _entropy(report: Fields) -> str:
    figure, (axes,) = _panels(1, 2, 2.8)
    sweep = report["altas"]["entropy_sweep"]
    labels = {"accuracy_gain": "Accuracy gained (points)", "routed": "Sent to the corrector (%)"}
    for panel, (measure, label) in zip(axes, labels.items(), strict=True):
        _zero(panel)
        panel.axvline(report["about"]["altas"]["min_entropy"], color="grey", linestyle=":")
        panel.plot(
            *zip(*((r["min_entropy"], 100 * r[measure]) for r in sweep), strict=True),
            "o-",
            color=BLUE,
        )
        panel.set(xlabel="Entropy threshold (nats)", ylabel=label)
    return _svg(figure)
