select published_fits.*, results.* exclude (fit_id)
from results_parameters as results
join published_fits using (fit_id)
