"""GBIF's two taxonomies. They hold the same names under different keys."""

import difflib
from dataclasses import dataclass
from typing import Any

from idtrail.sandbox.taxonomy import Taxon, Taxonomy

BACKBONE = "d7dddbf4-2cf0-4f39-9b2a-bb099caae36c"
COL_XR = "7ddf754f-d193-4cc9-b351-99906754a03b"
CHECKLIST_TITLES = {BACKBONE: "Simulated GBIF Backbone Taxonomy", COL_XR: "Simulated Catalogue of Life XR"}

MAIN_RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species")
_RANKS = {*MAIN_RANKS, "subspecies", "variety", "form"}
_AUTHORSHIP = "Simulated, 2026"


@dataclass(frozen=True)
class Checklist:
    key: str
    taxonomy: Taxonomy

    def taxon_key(self, taxon: Taxon) -> str:
        return str(100_000_000 + taxon.id) if self.key == BACKBONE else f"S{taxon.id:X}"

    def taxon_id(self, taxon_key: str) -> int | None:
        """The accepted taxon behind a key. A key from the other checklist has none."""
        found = (taxon for taxon in self.taxonomy if self.taxon_key(taxon) == taxon_key)
        return next((self.taxonomy.today(taxon).id for taxon in found), None)

    def classification(self, taxon: Taxon) -> list[dict[str, str]]:
        return [
            {"key": self.taxon_key(each), "name": each.name, "rank": each.rank.upper()}
            for each in self.taxonomy.known_lineage(self.taxonomy.today(taxon))
            if each.rank in _RANKS
        ]

    def usage(self, taxon: Taxon) -> dict[str, str]:
        return {
            "key": self.taxon_key(taxon),
            "name": f"{taxon.name} {_AUTHORSHIP}",
            "canonicalName": taxon.name,
            "authorship": _AUTHORSHIP,
            "rank": taxon.rank.upper(),
            "status": "ACCEPTED" if self.taxonomy.today(taxon) is taxon else "SYNONYM",
        }

    def match(self, name: str, *, strict: bool = False, verbose: bool = False) -> dict[str, Any]:
        """Match exactly, else a misspelling, else the genus; `strict` allows only the first."""
        name = " ".join(name.removesuffix(_AUTHORSHIP).split()).capitalize()
        taxa = sorted(self.taxonomy, key=lambda taxon: taxon.is_active)
        named = {each.name: each for each in taxa if each.rank in _RANKS and each.name[:1] == name[:1]}
        similar = difflib.get_close_matches(name, named, n=5, cutoff=0.6) if verbose or name not in named else []
        misspelt = difflib.get_close_matches(name, similar, n=1, cutoff=0.92)
        attempts = [("EXACT", name), *(("VARIANT", each) for each in misspelt)]
        attempts.append(("HIGHERRANK", name.partition(" ")[0]))
        match_type, found = next((each for each in attempts[: 1 if strict else None] if each[1] in named), ("", ""))
        reply: dict[str, Any] = {"diagnostics": {"matchType": "NONE", "confidence": 100}, "synonym": False}
        if found:
            reply = self._matched(named[found], match_type)
        if verbose:
            others = [self._matched(named[each], "VARIANT") for each in similar if each != found]
            reply["diagnostics"]["alternatives"] = others
        return reply

    def _matched(self, taxon: Taxon, match_type: str) -> dict[str, Any]:
        accepted = self.taxonomy.today(taxon)
        return {
            "usage": self.usage(taxon),
            **({} if accepted is taxon else {"acceptedUsage": self.usage(accepted)}),
            "classification": self.classification(taxon),
            "diagnostics": {"matchType": match_type, "confidence": 99 if match_type == "EXACT" else 85},
            "synonym": accepted is not taxon,
        }
