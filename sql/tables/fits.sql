select stored_fits.*, fit_id in (select fit_id from published_fits) as is_published from stored_fits
