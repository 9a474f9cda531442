"""Small integer programs, solved by HiGHS within a limit on work."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, count
from math import inf

# HiGHS asks whether to go on at fixed points of its search, and the time between two grows with the variables.
MAX_STEPS = 3000  # those points times the variables
OPTIONS: dict[str, bool | int | float] = {
    "output_flag": False,
    "threads": 1,
    "mip_abs_gap": 0.5,  # a solution that is this close to the best will do
    "mip_heuristic_run_feasibility_jump": False,  # it takes longer than solving most of these
}

Terms = tuple[tuple[int, float], ...]  # variables with their coefficients


class Program:
    """Variables are numbered, and start at zero. The sum of their rewards is maximised."""

    def __init__(self) -> None:
        self._variables: list[tuple[float, float, bool]] = []
        self._rows: list[tuple[float, float, Terms]] = []

    def variable(self, most: float, *, reward: float = 0.0, whole: bool = True) -> int:
        self._variables.append((most, reward, whole))
        return len(self._variables) - 1

    def require(self, terms: Iterable[tuple[int, float]], *, least: float = -inf, most: float = inf) -> None:
        self._rows.append((least, most, tuple(terms)))

    def solve(self) -> tuple[int, ...] | None:
        """Each variable's value, rounded. None if there is no solution, or none was found within the limit."""
        return _solve(tuple(self._variables), tuple(self._rows))


@lru_cache(maxsize=256)  # a refusal is remembered until the problem changes
def _solve(
    variables: tuple[tuple[float, float, bool], ...], rows: tuple[tuple[float, float, Terms], ...]
) -> tuple[int, ...] | None:
    import highspy  # few fleets ever need it

    model = highspy.HighsLp()
    model.num_col_, model.num_row_ = len(variables), len(rows)
    model.col_lower_, model.col_upper_ = [0.0] * len(variables), [most for most, _, _ in variables]
    model.col_cost_ = [-reward for _, reward, _ in variables]
    kinds = highspy.HighsVarType
    model.integrality_ = [kinds.kInteger if whole else kinds.kContinuous for _, _, whole in variables]
    model.row_lower_, model.row_upper_ = [least for least, _, _ in rows], [most for _, most, _ in rows]
    matrix, starts = model.a_matrix_, [0, *accumulate(len(terms) for _, _, terms in rows)]
    matrix.format_, matrix.start_ = highspy.MatrixFormat.kRowwise, starts
    matrix.index_ = [variable for _, _, terms in rows for variable, _ in terms]
    matrix.value_ = [coefficient for _, _, terms in rows for _, coefficient in terms]

    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    for name, value in OPTIONS.items():
        solver.setOptionValue(name, value)
    steps = count(0, len(variables))
    solver.cbMipInterrupt.subscribe(lambda event: event.interrupt(next(steps) > MAX_STEPS))
    solver.passModel(model)
    solver.run()
    solution = solver.getSolution()
    is_feasible = solver.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible
    return tuple(map(round, solution.col_value)) if is_feasible else None
