"""One spelling for licences, which the services give as codes, constants and addresses."""

import re

import polars as pl


def licence_codes(spellings: pl.Series) -> pl.Series:
    """`cc0`, `cc-by`, `cc-by-nc` and so on. Null means that all rights are reserved, as does any unknown one."""
    codes = {spelling: _code(spelling) for spelling in spellings.drop_nulls().unique()}
    return spellings.replace_strict(codes, default=None, return_dtype=pl.String)


def _code(spelling: str) -> str | None:
    words = re.findall(r"[a-z]+0?", spelling.lower())
    if "cc0" in words or "zero" in words:
        return "cc0"
    if "by" in words and ("cc" in words or "creativecommons" in words):
        return "-".join(["cc", "by", *(term for term in ("nc", "nd", "sa") if term in words)])
    if words == ["pd"] or "publicdomain" in "".join(words):
        return "pd"
    # A site export gives a reserved photo the address of an article on copyright as its licence.
    return "gfdl" if "gfdl" in words or "fdl" in words else None
