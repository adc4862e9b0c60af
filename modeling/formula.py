"""Formulas, checked before formulaic evaluates them, since it would run any Python in them."""

import ast
import functools
import re
from dataclasses import dataclass
from typing import Any

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError

from idtrail.errors import InputError

TRANSFORMS = ("C", "I", "bs", "center", "exp", "log", "log10", "log2", "poly", "scale")
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq)
_HIGHEST_POWER = 10


@dataclass(frozen=True)
class CheckedFormula:
    text: str
    parsed: Any
    term_columns: dict[str, set[str]]
    categorical: set[str]

    @property
    def has_intercept(self) -> bool:
        return "1" in self.term_columns

    @property
    def columns(self) -> list[str]:
        return sorted(set().union(*self.term_columns.values()))


def formula_columns(text: str) -> list[str]:
    """The columns that a formula reads. Raises `InputError` unless the formula is allowed."""
    return parse_formula(text).columns


@functools.lru_cache
def parse_formula(text: str, *, needs_intercept: bool = True) -> CheckedFormula:
    try:
        if re.search(r"""["'\\#]""", text):
            raise ValueError("it holds a quotation mark, backslash or #")
        parsed = Formula(text.strip() or "1")
        if not isinstance(parsed, SimpleFormula):
            raise ValueError("only a right-hand side is needed")
        if needs_intercept and "1" not in map(str, parsed):
            raise ValueError("the intercept cannot be removed")
        if "Intercept" in map(str, parsed):
            raise ValueError("the name Intercept is taken, so rename that column")
        categorical: set[str] = set()
        term_columns = {
            str(term): set[str]().union(*(_factor_columns(factor, categorical) for factor in term.factors))
            for term in parsed
        }
    except (FormulaicError, SyntaxError, ValueError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f'The formula "{text}" cannot be used: {reason}. Write column names joined by + or *, such as '
            f'"x1 + log(x2)", with unusual names in `backticks`. The transforms are {", ".join(TRANSFORMS)}.'
        ) from error
    return CheckedFormula(text, parsed, term_columns, categorical)


def _factor_columns(factor: Any, categorical: set[str]) -> set[str]:
    if factor.eval_method.value == "literal":
        return set()
    if factor.eval_method.value == "lookup":
        return {factor.expr}
    quoted = {f"_quoted_{i}": name for i, name in enumerate(re.findall(r"`([^`]*)`", factor.expr))}
    aliases = iter(quoted)
    tree = ast.parse(re.sub(r"`[^`]*`", lambda _: next(aliases), factor.expr), mode="eval")

    def columns(*nodes: ast.expr) -> set[str]:
        return set[str]().union(*map(columns_of, nodes))

    def columns_of(node: ast.expr) -> set[str]:
        match node:
            case ast.Name(name):
                return {quoted.get(name, name)}
            case ast.Constant(int() | float()):
                return set()
            case ast.UnaryOp(op, operand) if isinstance(op, _OPERATORS):
                return columns(operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if isinstance(op, _OPERATORS):
                return columns(left, right)
            case ast.BinOp(left, ast.Pow(), ast.Constant(int(power) | float(power))) if power <= _HIGHEST_POWER and (
                base := columns(left)
            ):
                return base
            case ast.Call(ast.Name("C"), [ast.Name() as column], []):
                categorical.update(columns(column))
                return columns(column)
            case ast.Call(ast.Name(name), arguments, keywords) if name in TRANSFORMS and name != "C":
                return columns(*arguments, *(keyword.value for keyword in keywords))
        raise ValueError(f"{ast.unparse(node)} is not allowed")

    return columns(tree.body)
