"""Rerun the published races, and rewrite their tables in the docs: python -m bench.figures

Each race's output is kept in `figures.json`, so naming some races reruns only those. A page marks
each generated part with a pair of comments.
"""

import io
import json
import re
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean

from .races.common import FINISHED, parse_options

ROOT = Path(__file__).parents[1]
STORE = Path(__file__).with_suffix(".json")
PAGES = ROOT / "README.md", ROOT / "docs" / "benchmarks.md"

LASSO_LIBRARIES = "the fastest of five libraries"
# The summary: each row's race, the title of its table, and its rival. The README has the first few.
SUMMARY = [
    ("least_squares.solve", "Least squares", "NumPy's solve"),
    ("lasso.fits", "One lasso fit", LASSO_LIBRARIES),
    ("lasso.paths", "Lasso path of 100 penalties", LASSO_LIBRARIES),
    ("many.groups", "A fit for each group", "polars-ds"),
    ("panels.panels", "Clusters and absorbed effects", "R's fixest"),
    ("families.fits", "One logistic or Poisson fit", "glum or scikit-learn"),
    ("families.paths", "Logistic lasso path of 100 penalties", "glmnet or adelie"),
    ("families.validation", "Five-fold logistic lasso", "glmnet"),
    ("lasso.lasso_cv", "Five-fold lasso", "`LassoCV`"),
    ("lasso.ridge_cv", "Leave-one-out ridge at 100 penalties", "`RidgeCV`"),
    ("sparse.paths", "Sparse lasso path", "glmnet, adelie or scikit-learn"),
    ("sparse.ridge", "Sparse ridge", "`Ridge`"),
    ("descent.gradient", "Loss and gradient", "NumPy's two products"),
    ("descent.steps", "Ten gradient steps", "a NumPy loop"),
    ("descent.epochs", "Three shuffled epochs", "`SGDRegressor`"),
    ("sparse.epochs", "Three sparse epochs", "`SGDRegressor`"),
    ("many.stacked", "Stacked problems", "NumPy's solve"),
    ("many.windows", "Rolling and expanding, in groups", "polars-ds"),
    ("panels.newey_west", "Newey-West errors", "statsmodels"),
    ("panels.categories", "Ridge with category columns", "glum"),
]
HEADLINES = 7
RACES = [*(race for race, _, _ in SUMMARY), "small.wrappers"]


def run(race, options):
    module, function = race.split(".")
    FINISHED.clear()
    with redirect_stdout(io.StringIO()) as output:
        getattr(import_module(f"bench.races.{module}"), function)(options)
    print(output.getvalue(), flush=True)
    return {"text": output.getvalue(), "tables": dict(FINISHED)}


def summary(stored, rows):
    lines = ["| job | rival | mean | least |", "| --- | --- | --: | --: |"]
    for race, title, rival in rows:
        ratios = [ratio for _, _, *own in stored[race]["tables"][title] for ratio in own]
        lines.append(f"| {title} | {rival} | {geometric_mean(ratios):.1f}× | {min(ratios):.1f}× |")
    return "\n".join(lines)


def losses(stored):
    lines = ["| job | problem | rival | ratio |", "| --- | --- | --- | --: |"]
    for race, title, _ in SUMMARY:
        for problem, rival, *ratios in stored[race]["tables"][title]:
            if min(ratios) < 1:
                lines.append(f"| {title} | {problem} | {rival} | {min(ratios):.2f}× |")
    return "\n".join(lines)


def part(stored, name):
    """A summary, the losses, or the table of one race without its heading and its means."""
    if name in ("summary", "headlines"):
        return summary(stored, SUMMARY if name == "summary" else SUMMARY[:HEADLINES])
    if name == "losses":
        return losses(stored)
    return "\n".join(line for line in stored[name]["text"].splitlines() if line.startswith("|"))


def rewritten(page, stored):
    marked = re.compile(r"<!-- figures: (\S+) -->.*?<!-- end -->", re.DOTALL)
    return marked.sub(
        lambda found: f"<!-- figures: {found[1]} -->\n\n{part(stored, found[1])}\n\n<!-- end -->",
        page.read_text("utf-8"),
    )


def main():
    options = parse_options(__doc__, RACES)
    stored = json.loads(STORE.read_text("utf-8"))
    for race in options.races or RACES:
        stored[race] = run(race, options)
        lines = (f"{json.dumps(k)}: {json.dumps(v, ensure_ascii=False)}" for k, v in stored.items())
        STORE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
        for page in PAGES:
            page.write_text(rewritten(page, stored), "utf-8")


if __name__ == "__main__":
    main()
