select photo.photo_id, observation_id, photo.url, photo.licence
from (select observation_id, unnest(photos) as photo from current_observations)
