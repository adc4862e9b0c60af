import numpy as np
import polars as pl
import pytest

from idtrail.errors import InputError
from idtrail.modeling import formula_columns
from idtrail.modeling.design import build_design

TABLE = pl.DataFrame({"x": [1.0, 2.0, None, 5.0, 9.0], "rain mm": [3, 1, 4, 1, 5], "g": [*"uvvu", None]})


@pytest.mark.parametrize(
    "formula",
    [
        "print(x)",
        "np.log(x)",
        "I(x.__class__)",
        "{[v for v in x]}",
        "I((lambda: x)())",
        "log(open(x))",
        "log(x, out=print(x))",
        "C(x, print(x))",
        "Q('x')",
        "I(x[0])",
        "I(x * 9**9**9)",
        "y ~ x",
        "x | g",
        "x - 1",
        "Intercept",
        "x +",
        "(x",
        "log(`x)",
        ".",
    ],
)
def test_anything_beyond_columns_and_known_transforms_is_refused(formula):
    with pytest.raises(InputError, match="cannot be used"):
        formula_columns(formula)


def test_transforms_interactions_and_quoted_names_are_evaluated():
    formula = "log(`rain mm`) + I(x**2) + C(g):x"
    assert formula_columns(formula) == ["g", "rain mm", "x"]
    design, matrix, incomplete = build_design(formula, TABLE, np.ones(5))
    raw = matrix.T @ design.standardiser
    np.testing.assert_allclose(raw[:, 1], np.log([3, 1, 4, 1, 5]), atol=1e-12)
    np.testing.assert_allclose(raw[:, 2], [1, 4, (1 + 4 + 25 + 81) / 4, 25, 81])
    assert incomplete.to_list() == [False, False, True, False, True]
    assert not matrix[3:, incomplete.to_numpy()].any()


@pytest.mark.parametrize("formula", ["poly(x, 2)", "scale(x)", "bs(x, df=4)", "C(g)", "I(x > 2)"])
def test_new_rows_are_encoded_as_the_fitted_ones_were(formula):
    design, matrix, _ = build_design(formula, TABLE, np.ones(5))
    np.testing.assert_allclose(design.matrix(TABLE[1:3]), matrix[:, 1:3])


def test_an_undefined_transform_or_unseen_level_is_refused():
    with pytest.raises(InputError, match="infinite or undefined"):
        build_design("log(x - 1)", TABLE, np.ones(5))
    with pytest.raises(InputError, match="no such level"):
        build_design("C(g)", TABLE, np.ones(5))[0].matrix(pl.DataFrame({"g": ["w"]}))
