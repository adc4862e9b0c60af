"""When work runs, and where."""

from idtrail.settings.section import Section


class Operations(Section):
    pass
