select
    record_id,
    covariate,
    value,
    distance_m,
    value is not null and coalesce(coordinate_uncertainty_m, 0) <= cell_size_m as is_usable
from sampled
