"""The package's own warning and errors."""


class ConvergenceWarning(UserWarning):
    """A fit stopped short of the optimum. The message says what to do."""


class DivergenceError(ValueError):
    """A given step is too long. `step` holds one that converges."""

    def __init__(self, message: str, step: float = float("nan")) -> None:
        super().__init__(message)
        self.step = step

    @staticmethod
    def of_step(safe_step: float) -> "DivergenceError":
        safe_step = float(f"{safe_step:.2g}")
        return DivergenceError(
            f"The iterations diverge because the step is too long. Use step={safe_step:g}, "
            "or step=None to have it chosen.",
            safe_step,
        )


class UnsuitableSolverError(ValueError):
    """The solver cannot give a sound answer to this problem. The message names one that can."""
