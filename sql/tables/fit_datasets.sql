select published_fits.*, results.* exclude (fit_id)
from results_datasets as results
join published_fits using (fit_id)
