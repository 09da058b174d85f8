"""The requests that repeat a saved run. They come from its records, so any format will do."""

from typing import Any

from fastreg._compare.contestants import KNOWN
from fastreg._compare.records import Record, by_problem, shape_label
from fastreg._compare.run import Request

_LAYOUTS = {"C": "C", "F": "F", "csr": "C", "csc": "F"}


def requests_like(
    old: list[Record], data: tuple[Any, Any] | None, own: dict[str, Any]
) -> list[Request]:
    """One for each problem, on `data` if the run had some.

    A file never makes code run, so the caller's `own` contestants must be given again.
    """
    requests = []
    for records in by_problem(old).values():
        known = {r["solver"]: r["entry"] for r in records if r["entry"] in KNOWN}
        if known or own:
            requests.append(_request_like(records[0], data, known | own))
    if not requests:
        raise ValueError(
            "The old run had only your own contestants. Name them again with --solver."
        )
    return requests


def _request_like(record: Record, data: tuple[Any, Any] | None, solvers: Any) -> Request:
    job = record["job"]
    options = {name: record[name] for name in ("l1", "l2", "family", "dtype", "threads")}
    options |= {"layout": _LAYOUTS.get(record["layout"]), "solvers": solvers}
    if record["penalties"]:
        options[job.removesuffix(" path")] = record["penalties"]
    if data:
        request = Request(*data, **options)
        if request.X.shape[-2:] != (record["rows"], record["columns"]):
            shape = "{:,} x {:,}".format(*request.X.shape[-2:])
            raise ValueError(f"X was {shape_label(record)} in the old run, but is now {shape}.")
        return request
    sizes = [record["fits"]] * (job == "stack") + [record["rows"], record["columns"]]
    is_sparse = record["layout"] not in ("C", "F", "strided")
    return Request(
        shapes=sizes,
        density=record["density"] if is_sparse else None,
        targets=record["fits"] if job == "targets" else None,
        **options,
    )
