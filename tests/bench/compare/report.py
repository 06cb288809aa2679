"""The results as text: every figure of a row, and the Markdown for docs/performance.md."""

from statistics import geometric_mean

from bench.compare import zoo
from bench.compare.in_process import ENGINES
from bench.compare.rows import KERNELS_OFF, OURS, in_format
from bench.peers.engines import ONNX_RUNTIME


def number(value):
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def with_spread(figure):
    return f"{number(figure.value)} ({number(min(figure.turns))} to {number(max(figure.turns))})"


def label(name):
    return f"{name}, bare" if name in ENGINES else name


def judged(target, is_met):
    return f"{round(target, 2):g}, {'met' if is_met else '**missed**'}"


def verdict(advantage, target):
    if target is None:
        return "" if advantage.value >= 1 else "**loses**"
    return judged(target, advantage.value >= target)


def details(row):
    for index, measure in enumerate(row.measures):
        yield f"\n{measure.work}; {measure.unit} (least to most of the turns)"
        for name, figure in measure.figures.items():
            yield f"  {label(name):32}{with_spread(figure):32}{row.settings.get(name, '')}".rstrip()
        for each in (each for each in row.comparisons if each.measure == index):
            advantage = measure.advantage(each.ours, each.theirs)
            outcome = verdict(advantage, each.target).replace("**", "")
            outcome = f"; target {outcome}" if each.target else outcome and f"; it {outcome}"
            pair = f"{each.ours} against {label(each.theirs)}"
            yield f"  -> {pair}: {with_spread(advantage)}{outcome}"
    for name, stages in row.stages_ms.items():
        yield f"  {name}, ms: " + ", ".join(f"{key} {number(ms)}" for key, ms in stages.items())


def table(header, lines):
    if not (lines := list(lines)):
        return
    yield f"| {' | '.join(header)} |"
    yield "|---" * len(header) + "|"
    yield from ("|" + "".join(f" {cell} |" if cell else " |" for cell in cells) for cells in lines)


def comparison_lines(row):
    for index, measure in enumerate(row.measures):
        found = [each for each in row.comparisons if each.measure == index]
        gain, last = "", None
        if KERNELS_OFF in (each.theirs for each in found):
            advantage = measure.advantage(OURS, KERNELS_OFF).value
            gain = number(advantage) + (", **missed**" if advantage < 1 else "")
        for each in (each for each in found if each.theirs != KERNELS_OFF):
            ours = [measure.work + each.ours.removeprefix(OURS), gain]
            ours.insert(1, f"{number(measure.figures[each.ours].value)} {measure.unit}")
            advantage = measure.advantage(each.ours, each.theirs)
            yield [
                *(["", "", ""] if each.ours == last else ours),
                f"{label(each.theirs)}: {number(measure.figures[each.theirs].value)}",
                with_spread(advantage),
                verdict(advantage, each.target),
            ]
            last = each.ours


def conditions(rows):
    return (f"{each}." for each in dict.fromkeys(", ".join(r.conditions.values()) for r in rows))


def zoo_line(work, against, times_ms, ratios, target):
    """The target is for the slowest format, and so is the cost, as a multiple of the fastest."""
    cost = max(ratios.values()) / min(ratios.values())
    return [
        work,
        against,
        " / ".join(map(number, times_ms)),
        " / ".join(f"{ratio:.2f}" for ratio in ratios.values()),
        judged(target, min(ratios.values()) >= target),
        f"{cost:.2f}" + ("" if cost <= zoo.MOST_FORMAT_COST else ", **missed**"),
    ]


def zoo_markdown(rows):
    measures = {row.name: row.measures[0] for row in rows}
    shared = [s for s in zoo.FORMATS if all(in_format(s) in m.figures for m in measures.values())]
    if not rows or not shared:
        return
    ours, lines, to_best = [in_format(suffix) for suffix in shared], [], []
    for name, measure in measures.items():
        model, times_ms = zoo.MODELS[name], [measure.figures[each].value for each in ours]
        targets = [(measure.best(ENGINES), model.target)]
        targets += [(ONNX_RUNTIME, model.target_to_onnx_runtime)]
        for index, (engine, target) in enumerate(pair for pair in targets if pair[1]):
            ratios = {each: measure.advantage(each, engine).value for each in ours}
            against = f"{engine}: {number(measure.figures[engine].value)}"
            lines.append(zoo_line("" if index else measure.work, against, times_ms, ratios, target))
            to_best += [] if index else [ratios]
    if len(rows) > 1:
        means = {each: geometric_mean(ratios[each] for ratios in to_best) for each in ours}
        lines.append(zoo_line(f"Geometric mean of {len(rows)}", "", [], means, zoo.LEAST_MEAN))
    formats = " / ".join(zoo.FORMATS[suffix] for suffix in shared)
    header = ["Model", "Bare engine, ms", f"saccade, ms: {formats}", "Times better", "Target"]
    yield from table([*header, f"Format's cost; {zoo.MOST_FORMAT_COST} at most"], lines)


def markdown(rows):
    header = ["Work", "saccade", "Gain from kernels", "Against", "Times better", "Target"]
    yield from table(header, (line for row in rows for line in comparison_lines(row)))


def stages_markdown(rows):
    timed = {row.measures[0].work: row.stages_ms[OURS] for row in rows if OURS in row.stages_ms}
    names = list(next(iter(timed.values()), ()))
    lines = ([work, *(number(stages[name]) for name in names)] for work, stages in timed.items())
    yield from table(["Milliseconds", *names], lines)
