"""The simulated birds. Every name below the class is invented."""

from idtrail.sandbox.taxonomy import LIFE_ID, Taxonomy

TARGET_GROUP = "Aves"

# Name: (log share at middling rainfall, its slope in standardised rainfall).
STUDY_SPECIES = {
    "Simularus albus": (0.5, 0.0),
    "Simularus canescens": (0.2, -0.8),
    "Simularus fuscus": (0.0, 0.7),
    "Simularus marinus": (-0.3, 0.3),
}
LOOKALIKES = {
    "Simularus rarus": (-1.9, 0.0),
    "Fictirissa minor": (-1.6, 0.4),
    "Fictirissa borealis": (-2.1, -0.4),
}
SONGBIRDS = ("Imitapasser communis", "Imitapasser silvestris", "Imitapasser montanus")

# Swaps that every world's history holds, from the old name to the present one.
PAST_SWAPS = {"Simularus obscurus": "Simularus fuscus", "Fictirissa parva": "Fictirissa minor"}

# (rank, rank level, name), each under the nearest row above it of a higher level.
_TREE = (
    ("kingdom", 70, "Animalia"),
    ("phylum", 60, "Chordata"),
    ("subphylum", 57, "Vertebrata"),
    ("class", 50, TARGET_GROUP),
    ("order", 40, "Simulariformes"),
    ("family", 30, "Simularidae"),
    ("genus", 20, "Simularus"),
    ("species", 10, "Simularus obscurus"),
    ("species", 10, "Simularus marinus"),
    ("species", 10, "Simularus rarus"),
    ("complex", 11, "Simularus albus"),
    ("species", 10, "Simularus albus"),
    ("subspecies", 5, "Simularus albus albus"),
    ("subspecies", 5, "Simularus albus borealis"),
    ("species", 10, "Simularus canescens"),
    ("genus", 20, "Fictirissa"),
    ("species", 10, "Fictirissa parva"),
    ("species", 10, "Fictirissa borealis"),
    ("order", 40, "Imitapasseriformes"),
    ("family", 30, "Imitapasseridae"),
    ("genus", 20, "Imitapasser"),
    *(("species", 10, name) for name in SONGBIRDS),
)


def first_taxonomy() -> Taxonomy:
    """The tree as it stood before the past swaps."""
    taxonomy = Taxonomy()
    path = [taxonomy[LIFE_ID]]
    for rank, rank_level, name in _TREE:
        path = [taxon for taxon in path if taxon.rank_level > rank_level]
        path.append(taxonomy.add(name, rank, rank_level, path[-1]))
    return taxonomy


def first_name(name: str) -> str:
    return next((old for old, new in PAST_SWAPS.items() if new == name), name)
