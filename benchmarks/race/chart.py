"""Draw the race's printed standings as a chart, and print them as a Markdown table.

python race.py --data FOLDER | tee standings.txt
python chart.py standings.txt ../../docs/images/race.png
"""

import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

RACE = re.compile(
    r"^(?P<name>\S+/\S+)  (?P<rows>\d+) x (?P<columns>\d+).*\n"
    r"  separatrix +(?P<ours>[\d.]+) s\n"
    r"(?P<peers>(?:  .*\n)*?)"
    r"  ratio (?P<bound>at least )?(?P<ratio>[\d.]+)",
    re.MULTILINE,
)
LONGEST_BAR = 30


def main(standings, picture):
    races = list(RACE.finditer(Path(standings).read_text()))
    print("| problem | rows × columns | separatrix | fastest peer | its time | ratio |")
    print("| --- | ---: | ---: | --- | ---: | ---: |")
    for race in races:
        timed = re.findall(r"^  (.*?) +([\d.]+) s at", race["peers"], re.MULTILINE)
        peer, seconds = min(timed, key=lambda each: float(each[1]), default=("none", None))
        print(
            f"| {race['name']} | {int(race['rows']):,} × {int(race['columns']):,} "
            f"| {float(race['ours']):.3g} s | {peer} "
            f"| {f'{float(seconds):.3g}' if seconds else 'over 30'} s "
            f"| {race['bound'] or ''}{float(race['ratio']):.1f} |"
        )
    races.sort(key=lambda race: float(race["ratio"]))
    ratios = [float(race["ratio"]) for race in races]
    figure, ax = plt.subplots(figsize=(7.5, 0.8 + 0.19 * len(races)), layout="constrained")
    lengths = [min(ratio, LONGEST_BAR) for ratio in ratios]
    bars = ax.barh([race["name"] for race in races], lengths, color="#2a6f97")
    labels = [f"{r:.1f}×" if r <= LONGEST_BAR else f"over {LONGEST_BAR}×" for r in ratios]
    ax.bar_label(bars, labels, padding=3, fontsize=9)
    ax.axvline(1, color="#d1495b", linewidth=1.2)
    ax.set(xlabel="times sooner than the fastest peer (the red line), at equal accuracy")
    ax.margins(x=0.14, y=0.01)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
