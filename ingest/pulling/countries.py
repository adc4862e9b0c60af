"""Country codes, and the English names by which iNaturalist knows countries."""

from functools import cache

# Where iNaturalist's name is none of ISO's.
_ALSO_KNOWN_AS = {
    "BN": "Brunei",
    "CD": "Democratic Republic of the Congo",
    "CI": "Ivory Coast",
    "CV": "Cape Verde",
    "FM": "Micronesia",
    "MK": "Macedonia",
    "PS": "Palestine",
    "RU": "Russia",
    "SZ": "Swaziland",
    "TR": "Turkey",
    "XK": "Kosovo",
}


def country_names(code: str) -> list[str]:
    """A country's names, the likeliest first."""
    import pycountry

    country = pycountry.countries.get(alpha_2=code)
    names = [getattr(country, kind, None) for kind in ("common_name", "name", "official_name")]
    return list(dict.fromkeys(filter(None, [_ALSO_KNOWN_AS.get(code), *names])))


def country_code(name: str) -> str | None:
    return _codes().get(name.casefold())


@cache
def _codes() -> dict[str, str]:
    import pycountry

    codes = ["XK", *(country.alpha_2 for country in pycountry.countries)]
    return {name.casefold(): code for code in codes for name in country_names(code)}
