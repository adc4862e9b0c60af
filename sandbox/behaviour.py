"""How often simulated people do each thing."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Behaviour:
    """Probabilities, unless the name says otherwise."""

    # The chance that a report at species level is wrong falls from the first to the second.
    novice_error: float = 0.22
    expert_error: float = 0.03
    learning_uploads: float = 6.0

    # An upload.
    unknown: float = 0.03
    coarse: float = 0.06
    subspecies: float = 0.06
    vision: float = 0.7
    self_corrects: float = 0.08  # given a wrong report
    obscured: float = 0.04
    no_coordinates: float = 0.01
    no_date: float = 0.01
    no_photo: float = 0.01
    captive: float = 0.015
    deleted: float = 0.005
    unlicensed: float = 0.2  # of observers

    # Whether another identifier comes.
    first_review: float = 0.88
    review_unresolved: float = 0.65
    review_research_grade: float = 0.25

    # What an identifier does.
    identifier_error: float = 0.03
    identifier_copies: float = 0.04  # agrees with the displayed taxon without looking
    identifier_coarse: float = 0.02
    identifier_withdraws: float = 0.01
    hidden: float = 0.01

    # What an observer does when someone names another taxon, or a finer one.
    echoes: float = 0.3
    withdraws: float = 0.1
    deletes: float = 0.03

    def error_probability(self, prior_observations: int) -> float:
        left_to_learn = math.exp(-prior_observations / self.learning_uploads)
        return self.expert_error + (self.novice_error - self.expert_error) * left_to_learn
