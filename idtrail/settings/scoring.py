"""How photos are fetched and scored."""

from idtrail.settings.section import Section


class Scoring(Section):
    pass
