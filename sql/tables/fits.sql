select stored_fits.*, fit_id in (select fit_id from published_fits) as is_published, stale_reason
from stored_fits
left join stale_fits using (fit_id)
