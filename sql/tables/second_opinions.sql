select published_fits.*, results.* exclude (fit_id)
from results_second_opinions as results
join published_fits using (fit_id)
